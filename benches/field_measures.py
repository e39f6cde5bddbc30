"""Durations under echoes and on real syllables, and the frame in rain and wind.

The defaults were chosen on every second seed or recording, from the first on.
"""

from report import print_table
from support import datasets, signals
from support.datasets import HALVES
from support.field_measures_metrics import (
    FINCHES,
    is_within,
    measure_bat_ratios,
    measure_faint_ratios,
    measure_interference_ratios,
    measure_syllable_ratios,
)

INTERFERENCE_SETS = (
    *datasets.FINCHES,
    "hermit-songtypes",
    "orca-calltypes",
    "cat-meows",
    "fsdd-digits",
)


def main() -> None:
    scored = {
        "bats": lambda half: is_within(measure_bat_ratios(range(400)[half]), (0.2, 0.03)).all(
            axis=1
        )
    }
    scored["faint calls"] = lambda half: is_within(measure_faint_ratios(range(60)[half], 5), 0.1)
    for name in FINCHES:
        scored[name] = lambda half, name=name: is_within(
            [x for _, x in measure_syllable_ratios(name, half)], 0.25
        )
        scored[f"{name}, by F0"] = lambda half, name=name: is_within(
            [x for _, x in measure_syllable_ratios(name, half, follow="fundamental")], 0.25
        )
    for make_interference in (signals.make_rain, signals.make_wind):
        for name in ("synthetic", *INTERFERENCE_SETS):
            scored[f"{make_interference.__name__}, {name}"] = (
                lambda half, value=(name, make_interference): is_within(
                    measure_interference_ratios(*value, half), 0.2
                )
            )
    rows = [
        [x, *(100 * value(half).mean() for half in HALVES.values())] for x, value in scored.items()
    ]
    print_table("% of calls that are right", ["", *HALVES], rows)


if __name__ == "__main__":
    main()
