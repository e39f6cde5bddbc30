"""How often `calibrate`'s interval holds the true precision, in simulated reviews."""

import numpy as np

from report import print_table
from support.calibration_metrics import (
    ORDERS,
    Outcome,
    simulate_reviews,
)


def summarise_outcomes(outcomes: list[Outcome]) -> list:
    return [
        len(outcomes),
        100 * np.mean([outcome.contains(outcome.table_precision) for outcome in outcomes]),
        100 * np.mean([outcome.contains(outcome.expected_precision) for outcome in outcomes]),
        100 * np.median([outcome.table_precision for outcome in outcomes]),
        100 * np.median([outcome.high - outcome.low for outcome in outcomes]),
    ]


if __name__ == "__main__":
    outcomes = list(simulate_reviews(5000, seed=1))
    groups = {order: [x for x in outcomes if x.order == order] for order in ORDERS}
    print_table(
        "Of 5,000 simulated reviews, in percent",
        ["order", "thresholds", "coverage", "of new hits", "median precision", "median width"],
        [[name, *summarise_outcomes(x)] for name, x in (groups | {"all": outcomes}).items()],
    )
