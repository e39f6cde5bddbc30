"""Types with no labels, reviews of them, and thresholds from review decisions."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score as agreement

import vocalrs
from support import discovery_metrics as bench
from support.songs import write_songs
from vocalrs import Call, _core, calibrate, discover
from vocalrs.extraction.embedding.space import normalise_rows
from vocalrs.ui.review.review import Review
from vocalrs.ui.viewer.root_directory import RootDirectory


def get_labels(calls):
    return [call.label for call in calls]


@pytest.mark.slow
@given(st.integers(0, 1000), st.integers(2, 80), st.floats(-0.2, 0.9))
def test_average_linkage_matches_scipy(seed, count, min_similarity):
    points = normalise_rows(np.random.default_rng(seed).normal(size=(count, 5)).astype(np.float32))
    expected = fcluster(linkage(points, "average", "cosine"), 1 - min_similarity, "distance")
    assert agreement(_core.cluster_by_average_linkage(points, min_similarity), expected) == 1


@pytest.mark.slow
def test_discover_groups_calls_into_a_table_that_train_accepts(songs, tmp_path):
    types = discover(songs[:48], output=tmp_path / "types.csv")
    assert agreement(get_labels(songs[:48]), get_labels(types.calls)) == 1
    assert [call.onset for call in types.calls] == [call.onset for call in songs[:48]]
    assert all(
        set(get_labels(exemplars)) == {label} for label, exemplars in types.exemplars.items()
    )
    assert pickle.loads(pickle.dumps(types)).calls == discover(songs[:48], jobs=1).calls
    named = vocalrs.train(tmp_path / "types.csv").classify(songs[48:])
    assert agreement(get_labels(named), get_labels(songs[48:])) == 1

    distances = np.linalg.norm(types.map[:, None] - types.map, axis=2) + 1e9 * np.eye(48)
    assert [types.calls[i].label for i in distances.argmin(axis=1)] == get_labels(types.calls)
    assert len(types.plot(tmp_path / "types.png").axes) == 2


@pytest.mark.slow
def test_discover_detects_calls_in_recordings_but_not_in_clips(songs, cli, tmp_path):
    detections = discover(songs[0].file.parent).calls
    pairs = vocalrs.compare(songs, detections).pairs
    assert len(pairs) == len(detections) == 60
    assert agreement(*map(get_labels, zip(*pairs, strict=True))) == 1
    for i, call in enumerate(songs[:36]):
        vocalrs.read_audio(call).save(tmp_path / "clips" / f"{i:02}.wav")
    assert agreement(get_labels(discover(tmp_path / "clips").calls), get_labels(songs[:36])) == 1
    assert sum(json.loads(cli("discover", "clips", "--json").stdout)["n_calls"].values()) == 36


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 3])
def test_discover_labels_and_plots_very_few_calls(songs, count, tmp_path):
    types = discover(songs[:count])
    assert all(get_labels(types.calls))
    types.plot(tmp_path / "types.png")
    assert types.map.shape == (count, 2)


def test_discover_raises_on_silence(tmp_path):
    vocalrs.Audio(np.zeros(48_000), 48_000).save(tmp_path / "a.wav")
    with pytest.raises(vocalrs.NoCallError, match="no call was found"):
        discover(tmp_path)


@pytest.mark.parametrize("name", bench.FINCHES)
def test_discover_recovers_real_finch_types(data, name):
    calls = bench.load_half(name, slice(None))
    assert bench.score_clusters(calls, get_labels(discover(calls).calls))[0] > 0.9


def make_hits(seed, count=3000, checked=150):
    """Each is right as often as its score says. The checked ones are mostly from the top."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count)
    is_right, weights = rng.random(count) < scores, scores**2
    statuses = np.full(count, "predicted", object)
    checked_rows = rng.choice(count, checked, replace=False, p=weights / weights.sum())
    statuses[checked_rows] = np.where(is_right[checked_rows], "confirmed", "rejected")
    rows = enumerate(zip(scores.tolist(), statuses, strict=True))
    return [Call("a.wav", i, i + 1, "owl", label_score=x, status=status) for i, (x, status) in rows]


@pytest.mark.slow
def test_calibrate_reaches_the_precision_from_a_biased_sample():
    results = [calibrate(make_hits(seed)) for seed in range(20)]
    # From a threshold t, the share that is right is (1 + t) / 2.
    assert np.mean([result.threshold(0.9) for result in results]) == pytest.approx(0.8, abs=0.04)
    assert np.mean([(result.threshold(0.9, safe=True) or 1) >= 0.8 for result in results]) >= 0.9
    curves = [result.curves["owl"] for result in results]
    inside = [(x.low < (1 + x.scores) / 2) & ((1 + x.scores) / 2 < x.high) for x in curves]
    assert 0.85 < np.mean(np.concatenate(inside)) < 1


@pytest.mark.slow
def test_calibrate_gives_a_threshold_only_for_labels_that_reach_it(cli, tmp_path):
    wrong = [replace(x, label="$frog$", status="rejected") for x in make_hits(1, 50, 1)]
    result = calibrate(
        make_hits(0) + wrong + [replace(make_hits(2)[0], label="rare", status="confirmed")]
    )
    assert 0.7 < result.threshold(label="owl") < 0.9
    assert result.threshold(label="$frog$") is result.threshold(label="rare") is None
    with pytest.warns(vocalrs.VocalrsWarning, match="(?s)have none.*frog.*rare"):
        assert result.threshold() is None
    unseen = calibrate(make_hits(0) + [replace(x, label="newt") for x in make_hits(1, checked=0)])
    assert unseen.threshold(label="newt") is None
    assert "newt" in str(unseen)
    assert "too few checked" in str(result)
    vocalrs.save_calls(make_hits(0) + wrong, "hits.csv")
    printed = json.loads(cli("calibrate", "hits.csv", "--json", "--plot", "a.png").stdout)
    assert printed["labels"]["owl"]["threshold"] == result.threshold(label="owl")
    with pytest.raises(vocalrs.TableError, match="confirm or reject"):
        calibrate(make_hits(0, checked=0))


@pytest.mark.slow
def test_train_ignores_unchecked_calls_of_a_review(tmp_path):
    calls = [
        replace(x, status="predicted" if x.label == "trill" else "confirmed")
        for x in write_songs(tmp_path, range(2))
    ]
    with pytest.warns(vocalrs.VocalrsWarning, match="not learn from 6 calls"):
        assert sorted(vocalrs.train(calls).labels) == ["fall", "rise", "stack"]


@pytest.fixture
def review_inputs(tmp_path):
    calls = write_songs(tmp_path, range(3))
    (tmp_path / "labels.csv").unlink()
    predictions = [replace(x, label="x", status="predicted", label_score=0.5) for x in calls]
    vocalrs.save_calls(predictions, tmp_path / "hits.csv")
    return calls, lambda: Review(RootDirectory(tmp_path), tmp_path / "hits.csv", {})


@pytest.mark.slow
def test_review_undoes_splits_merges_and_renames(review_inputs):
    truth, review = review_inputs[0], review_inputs[1]()
    review.prepare(1)
    first, other = review.calls, review.split("x")
    assert (
        len({x.label for x, call in zip(truth, review.calls, strict=True) if call.label == other})
        < 4
    )
    review.judge(review.get_rows(other)[:1], "rejected")
    review.rename(other, "x", confirms=False)
    review.rename("x", "a", confirms=True)
    assert review.count_by_label() == [("a", 36, 0, 1)]
    review.save()
    with pytest.warns(vocalrs.VocalrsWarning, match="in place of"):
        assert vocalrs.load_calls(review.output.parent) == review.calls
    for _ in range(4):
        review.undo()
    review.close()
    assert review.calls == review_inputs[1]().calls == first


@pytest.mark.slow
def test_review_retrain_ranks_calls_like_the_confirmed_first(review_inputs):
    truth, review = review_inputs[0], review_inputs[1]()
    review.prepare(1)
    for i, call in enumerate(truth[:12]):
        review.judge([i], "confirmed" if call.label == "rise" else "rejected")
    review.retrain()
    review.close()
    assert [truth[i].label for i in review.get_sorted_rows("x", "best", True)[:6]] == ["rise"] * 6


def test_review_keeps_decisions_after_a_truncated_log_and_a_rewritten_table(
    review_inputs, tmp_path
):
    review = review_inputs[1]()
    review.judge([0, 1], "rejected")
    review.relabel([2], "wren")
    review.close()
    assert vocalrs.calibrate(review.output).curves["x"][-2:] == (3, 0)
    with (tmp_path / ".hits.csv.verdicts.jsonl").open("a") as log:
        log.write('\n{"version": 1, "calls": [["so')
    vocalrs.save_calls(vocalrs.load_calls(tmp_path / "hits.csv")[:0:-1], tmp_path / "hits.csv")
    again = review_inputs[1]()
    again.judge([0], "confirmed")
    again.close()
    judged = {(x.file, x.onset): (x.label, x.status) for x in review_inputs[1]().calls}
    assert [judged[x.file, x.onset] for x in (*review_inputs[0][:3], review_inputs[0][-1])] == [
        ("x", "rejected"),
        ("x", "rejected"),
        ("wren", "marked"),
        ("x", "confirmed"),
    ]
