"""How far the estimate of a real call moves when only its recording changes."""

import numpy as np

from report import print_table
from support import datasets
from support.stability_metrics import CHANGES, check_stability, compute_song_ratios

# The defaults were chosen on the samples drawn with seed 0.
SEED = 1


def main() -> None:
    for split in (False, True):
        are_stable = {
            name: np.array(
                [check_stability(call, split) for call in datasets.sample_calls(name, 100, SEED)]
            )
            for name in datasets.LABELLED
        }
        are_stable["all"] = np.concatenate(list(are_stable.values()))
        rows = [[name, len(x), *(100 * x.mean(axis=0))] for name, x in are_stable.items()]
        print_table(f"split={split}: % of calls whose answer holds", ["", "calls", *CHANGES], rows)
    rows = []
    for name in datasets.LABELLED[:3]:
        ratios = compute_song_ratios(name, 30)
        rows.append([name, *np.percentile(ratios, [0, 50, 100])])
    print_table(
        "Frame of 30 whole songs over their syllables'", ["", "least", "median", "most"], rows
    )


if __name__ == "__main__":
    main()
