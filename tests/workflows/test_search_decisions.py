"""What `search` makes of its own examples and of earlier decisions."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import vocalrs
from vocalrs.annotations.sources import Examples
from vocalrs.workflows.surveys.searching import _rank_hits, _warn_of_missed_examples

HIT = vocalrs.Call("a.wav", 1, 2, "owl", label_score=0.9, status="predicted")


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        ([("owl", "rejected")], []),
        ([(None, "rejected")], []),
        ([("warbler", "rejected")], ["predicted"]),
        ([("warbler", "confirmed")], ["predicted"]),
        ([("warbler", "confirmed"), ("owl", "rejected")], []),
        ([("warbler", "confirmed"), ("owl", "confirmed")], ["confirmed"]),
    ],
)
def test_rank_hits_applies_a_decision_only_to_its_label(decisions, expected):
    calls = [replace(HIT, label=label, status=status) for label, status in decisions]
    examples = Examples([x for x in calls if x.is_truth], [], [x for x in calls if not x.is_truth])
    assert [hit.status for hit in _rank_hits(examples, [HIT])] == expected


@pytest.mark.slow
def test_search_does_not_warn_of_long_examples_that_it_found(tmp_path):
    rate, times = 8000, np.arange(2 * 8000) / 8000
    # Each call decays into the noise long before the end of the box that a person drew.
    call = 0.3 * np.sin(2 * np.pi * (900 * times + 80 * times**2)) * np.exp(-((times / 0.7) ** 4))
    samples = np.random.default_rng(0).normal(0, 0.01, 50 * rate)
    onsets = range(2, 46, 6)
    for onset in onsets:
        samples[onset * rate : onset * rate + len(call)] += call
    vocalrs.Audio(samples, rate).save(path := tmp_path / "a.wav")
    examples = [vocalrs.Call(path, onset - 0.2, onset + 2, "howl") for onset in onsets[:5]]
    with warnings.catch_warnings(record=True, action="always") as caught:
        hits = vocalrs.search(examples, path)
    assert all(any(abs(hit.onset - onset) < 0.5 for hit in hits) for onset in onsets[:5])
    assert not [warning for warning in caught if "missed" in str(warning.message)]


def test_warn_of_missed_examples_counts_only_searched_examples_with_no_hit():
    examples = [vocalrs.Call("a.wav", onset, onset + 4, "owl") for onset in (0, 10, 30)]
    with pytest.warns(vocalrs.VocalrsWarning, match="missed 1 of your own 2 examples"):
        _warn_of_missed_examples(examples, [vocalrs.Call("a.wav", 0, 20)], [HIT])
