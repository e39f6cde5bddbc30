"""The contour of faint whistles and of backgrounds, and the F0 of real rumbles."""

from report import print_table
from support import tracking_metrics as metrics

if __name__ == "__main__":
    fractions = {
        **{f"whistles at {x}": y for x, y in metrics.score_resynthesised_whistles().items()},
        **{f"real whistle {i}": x for i, x in enumerate(metrics.score_real_whistles(), 1)},
        **{name: metrics.measure_false_fraction(name) for name in metrics.BACKGROUNDS},
        "animal-free clips": metrics.measure_animal_free_fraction(),
        "rumbles with an F0 of 8 to 40 Hz": metrics.score_rumble_f0(),
    }
    print_table("% tracked", ["", "%"], [[name, 100 * x] for name, x in fractions.items()])
