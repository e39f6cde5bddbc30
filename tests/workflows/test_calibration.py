"""Thresholds stay within the evidence, and their intervals hold the truth."""

from dataclasses import replace

import numpy as np
import pytest

import vocalrs
from support.calibration_metrics import ORDERS, simulate_reviews
from support.reviews import make_hits, open_review, write_recording
from vocalrs.ui.review.review_routes import ReviewApi
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.workflows.discovery.precision_curve import compute_stratified_order

SCORES = np.linspace(1, 0.01, 200).round(4).tolist()


def make_checked_hits(checked_ranks, right_ranks=range(48), recording="a.wav"):
    statuses = {rank: "confirmed" if rank in right_ranks else "rejected" for rank in checked_ranks}
    return [
        vocalrs.Call(
            recording,
            rank / 100,
            (rank + 0.5) / 100,
            "warbler",
            label_score=score,
            status=statuses.get(rank, "predicted"),
        )
        for rank, score in enumerate(SCORES)
    ]


@pytest.mark.parametrize("checked_count", [12, 40])
def test_calibrate_gives_no_threshold_below_the_lowest_checked_score(checked_count):
    result = vocalrs.calibrate(make_checked_hits(range(checked_count)))
    assert result.threshold() == SCORES[checked_count - 1]
    assert f"Check scores from 0.01 to {SCORES[checked_count]} next" in str(result)


@pytest.mark.parametrize("stray_ranks", [[100], [90, 150, 199], range(188, 200)])
@pytest.mark.parametrize("are_strays_right", [False, True])
def test_calibrate_does_not_cross_a_gap_to_stray_checks(stray_ranks, are_strays_right):
    right_ranks = [*range(48), *(stray_ranks if are_strays_right else ())]
    hits = make_checked_hits([*range(40), *stray_ranks], right_ranks)
    assert vocalrs.calibrate(hits).threshold() == SCORES[39]


def test_calibrate_gives_no_threshold_if_only_low_scores_were_checked():
    result = vocalrs.calibrate(make_checked_hits(range(180, 200), right_ranks=range(200)))
    assert result.threshold() is None
    assert result.to_dict()["labels"]["warbler"]["check_next"] == (SCORES[179], 1.0)


def test_calibrate_reports_the_fraction_of_confirmed_calls_lost():
    result = vocalrs.calibrate(make_checked_hits(range(200), [*range(30), *range(100, 200, 10)]))
    assert result.threshold() == SCORES[29]
    assert result.to_dict()["labels"]["warbler"]["lost_fraction"] == 0.25
    assert "25% (10 of 40)" in str(result)


def test_calibrate_counts_a_relabelled_hit_against_its_renamed_type(tmp_path):
    vocalrs.save_calls(make_hits(write_recording(tmp_path / "a.wav")), tmp_path / "hits.csv")
    with open_review(tmp_path / "hits.csv") as review:
        review.relabel([0, 1], "wren")
        review.judge([1], "rejected")
        review.rename("warbler", "blackcap", confirms=True)
    curves = vocalrs.calibrate(review.output).curves
    assert {label: curve[-2:] for label, curve in curves.items()} == {"blackcap": (12, 10)}


def test_review_page_gives_the_same_threshold_and_advice(tmp_path):
    hits = make_checked_hits(range(12), recording=write_recording(tmp_path / "a.wav"))
    vocalrs.save_calls(hits, tmp_path / "hits.csv")
    with open_review(tmp_path / "hits.csv") as review:
        answer = ReviewApi(review, RootDirectory(tmp_path)).get_curve("warbler", 0.9)
    assert answer["threshold"] == min(answer["curve"]["scores"]) == SCORES[11]
    assert "loses 0% (0 of 12)" in answer["text"]
    assert "188 hits below" in answer["text"]


def test_default_order_is_best_first_without_probabilities(tmp_path):
    hits = make_hits(write_recording(tmp_path / "a.wav"))
    calls = [replace(hit, score=hit.label_score, label_score=None) for hit in hits]
    vocalrs.save_calls(calls, tmp_path / "types.csv")
    with open_review(tmp_path / "types.csv") as review:
        assert review.default_order == "best"


def test_compute_stratified_order_starts_with_each_tenth_of_the_range():
    scores = np.linspace(0, 1, 1000) ** 6
    assert sorted((10 * scores[compute_stratified_order(scores)[:10]]).astype(int).clip(0, 9)) == [
        *range(10)
    ]


@pytest.mark.slow
def test_calibrate_interval_holds_the_true_precision_in_90_percent_of_reviews():
    outcomes = list(simulate_reviews(500, seed=0))
    assert len(outcomes) > 400
    for order in ORDERS:
        subset = [outcome for outcome in outcomes if outcome.order == order]
        assert np.mean([outcome.contains(outcome.table_precision) for outcome in subset]) >= 0.9
        assert np.mean([outcome.contains(outcome.expected_precision) for outcome in subset]) >= 0.9
