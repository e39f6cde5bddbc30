import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from sklearn import metrics

import vocalrs
from vocalrs import Call, OptionError, Settings, compare, evaluate, tune
from vocalrs.models.scoring.splitting import assign_folds


def test_compare_matches_a_worked_example():
    truth = [Call("a.wav", i, i + 0.5, label) for i, label in enumerate("abcd")]
    detections = [
        Call("a.wav", 0.1, 0.5, "a"),
        Call("a.wav", 1, 1.1, "x"),
        Call("a.wav", 1.1, 1.5, "c"),
        Call("a.wav", 3, 3.6, "d"),
    ]
    scores = compare(truth, detections[::-1])
    assert (scores.missed, scores.extra) == ((truth[2],), (detections[1],))
    assert (scores.f1, scores.accuracy, scores.syllable_error) == (0.75, 2 / 3, 0.25)
    assert scores.boundary_error == pytest.approx(0.05)
    assert scores.confusion.labels == ("a", "b", "c", "d", "x", None)
    assert scores.confusion.counts.sum() == 5
    assert compare(truth, detections, annotated=[Call("a.wav", 2.9, 4)]).f1 == 1
    assert compare(truth, detections, tolerance=0.05).recall == 0.5
    assert (compare([], []).f1, compare(truth, []).syllable_error) == (0, 1)
    with pytest.raises(OptionError, match="share no recording"):
        compare(truth, [Call("b.wav", 0, 1)])


def test_compare_matches_each_channel_separately():
    truth = [Call("a.wav", 0, 1, "left", channel=0), Call("a.wav", 0.1, 1, "right", channel=1)]
    detections = [Call("a.wav", 0, 1, "right", channel=1), Call("b.wav", 0, 1, channel=0)]
    scores = compare(truth, detections)
    assert (scores.accuracy, scores.missed, scores.false_records) == (1, (truth[0],), 1)
    assert "1 extra in recordings with no true call" in str(scores)


BANDS = [(None, None), (1000, 2000), (1500, 3000), (2500, 4000)]


@pytest.mark.slow
@given(
    *[st.lists(st.tuples(st.integers(0, 25), st.sampled_from(BANDS)), min_size=1, max_size=20)] * 2
)
def test_compare_finds_a_maximum_matching_of_onsets(true_boxes, detected_boxes):
    truth, detections = (
        [Call("a.wav", x / 100, x / 100 + 1, low_hz=low, high_hz=high) for x, (low, high) in boxes]
        for boxes in (true_boxes, detected_boxes)
    )

    def can_match(a, b):
        return abs(a.onset - b.onset) < 0.021 and a.band[0] < b.band[1] and b.band[0] < a.band[1]

    is_near = csr_array([[can_match(a, b) for b in detections] for a in truth])
    pairs = compare(truth, detections, tolerance=0.02).pairs
    assert len(pairs) == (maximum_bipartite_matching(is_near) >= 0).sum()
    assert all(can_match(a, b) for a, b in pairs)


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("uvwxyz")), min_size=1),
    st.integers(2, 6),
)
def test_assign_folds_separates_groups_and_trains_each_class(pairs, folds):
    splits = assign_folds([Call("a.wav", label=x, group=group) for x, group in pairs], folds, 0)
    for split in splits:
        sides = [
            {pair for pair, test in zip(pairs, split.is_test, strict=True) if test == side}
            for side in (False, True)
        ]
        assert {label for label, _ in sides[0]} == {label for label, _ in pairs}
        apart = [{g for x, g in side if x not in split.by_call + split.untested} for side in sides]
        assert not apart[0] & apart[1]
        for i, (label, _) in enumerate(pairs):
            assert sum(fold.is_test[i] for fold in splits) == (label not in split.untested)


@pytest.mark.slow
def test_evaluate_agrees_with_scikit_learn(songs, tmp_path):
    calls = [replace(x, label="once") if i == 0 else x for i, x in enumerate(songs)]
    calls[1] = replace(calls[1], label=None)
    calls[12:16] = [replace(x, label="$local$") for x in calls[12:16]]
    result = evaluate(calls)
    true, predicted = ([str(pair[i].label) for pair in result.pairs] for i in (0, 1))
    assert (len(true), result.folds) == (58, 5)
    assert 0.7 < result.accuracy == metrics.accuracy_score(true, predicted) < 1
    recalls = metrics.recall_score(true, predicted, labels=sorted(set(true)), average=None)
    assert result.balanced_accuracy == pytest.approx(recalls.mean())
    assert result.spread["accuracy"] > 0
    assert all(
        word in note
        for word, note in zip(["$local$", "once", "1 unlabelled"], result.notes, strict=True)
    )
    assert result.plot(tmp_path / "confusion.png").axes[0].get_ylabel() == "True label"
    assert "optimistic" in evaluate(songs, split="call", folds=2).notes[0]
    with pytest.raises(OptionError, match="two labels"):
        vocalrs.tune([x for x in songs if x.label == "rise"])


@pytest.mark.slow
def test_tune_changes_only_poor_settings(songs):
    kept = tune(songs)
    assert kept == vocalrs.recommend(songs)
    assert not kept.changed
    moved = tune(songs, settings=Settings(0.01, 0.005, 3, (13_000, 16_000)))
    assert moved.changed
    assert moved.trials[moved].accuracy > 0.95 > moved.trials[moved.start].accuracy


@pytest.mark.slow
def test_commands_train_annotate_and_score_a_labelled_set(songs, cli, tmp_path):
    directory = songs[0].file.parent
    table = directory / "labels.csv"
    assert json.loads(cli("train", table, "-o", "m.vocalrs", "--json").stdout)["converged"]
    cli("annotate", directory, "--model", "m.vocalrs", "-o", "found.selections.txt")
    scores = cli(
        "compare", table, "found.selections.txt", "--audio", directory, "--json", "--plot", "c.png"
    )
    assert json.loads(scores.stdout)["syllable_error"] == 0
    cli("annotate", "m.vocalrs", directory, "-o", "grids", "--format", "textgrid")
    assert len(list((tmp_path / "grids").glob("*.TextGrid"))) == 5
    assert not list(tmp_path.glob(".*"))

    lines = cli("classify", "m.vocalrs", table, "--json").stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [call.label for call in songs]
    (tmp_path / "printed.csv").write_text(cli("classify", table, "-m", "m.vocalrs").stdout)
    assert compare(songs, tmp_path / "printed.csv").accuracy == 1
    assert "accuracy 100.0%" in cli("evaluate", table, "-o", "held.csv", "--plot", "e.png").stdout
    assert vocalrs.load_calls("held.csv")[0].extra == {"true_label": songs[0].label}
    cli("tune", table, "-o", "tuned.toml")
    cli(
        "train",
        table,
        "-o",
        "plain.vocalrs",
        "--settings",
        "tuned.toml",
        "--covariance",
        "diagonal",
    )
    cli("export", "plain.vocalrs", table, "-o", "hvite")
    assert (tmp_path / "hvite" / "hmmdefs").is_file()


@pytest.mark.slow
def test_commands_skip_a_bad_file_and_never_overwrite_an_input(songs, model, cli, tmp_path):
    model.save("m.vocalrs")
    (tmp_path / "bad.wav").write_text("not audio")
    result = cli("annotate", "m.vocalrs", "bad.wav", songs[0].file, "-o", "out.csv", status=1)
    assert "bad.wav" in result.stderr
    assert len(vocalrs.load_calls("out.csv")) == 12
    assert (
        "also an input" in cli("classify", "m.vocalrs", "out.csv", "-o", "out.csv", status=1).stderr
    )
    assert "also an input" in cli("train", "out.csv", "-o", "out.csv", status=1).stderr
    assert (
        "one recording"
        in cli("annotate", "m.vocalrs", songs[0].file.parent, "-o", "x.txt", status=2).stderr
    )
    cli("annotate", songs[0].file, status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "annotate song.wav -m m.vocalrs -o mine.txt",
        "classify song.wav -m m.vocalrs -o mine.csv",
        "detect song.wav -o mine.csv",
        "listen song.wav -o mine.wav",
        "contour song.wav -o mine.csv",
        "recommend song.wav -o mine.toml",
        "train {table} -o mine.vocalrs",
        "train {table} -o mine.wav",
    ],
)
def test_commands_back_up_an_existing_file(command, songs, model, cli, tmp_path):
    model.save("m.vocalrs")
    shutil.copy(songs[0].file, "song.wav")
    arguments = command.format(table=songs[0].file.with_name("labels.csv")).split()
    (tmp_path / arguments[-1]).write_text("my work")
    assert f"is now {arguments[-1]}.1.bak" in cli(*arguments).stderr
    cli(*arguments)
    assert [path.read_text() for path in tmp_path.glob("*.bak")] == ["my work"]


@pytest.mark.slow
def test_annotate_command_writes_an_empty_table_for_no_calls(songs, model, cli, tmp_path):
    model.save("m.vocalrs")
    shutil.copy(songs[0].file, "song.wav")
    cli("annotate", "m.vocalrs", ".", "-o", ".", "--format", "raven")
    assert len(vocalrs.load_calls("song.selections.txt")) == 12
    vocalrs.Audio(np.random.default_rng(0).normal(0, 0.01, 50_000), 32_000).save("song.wav")
    cli("annotate", "m.vocalrs", ".", "-o", ".", "--format", "raven")
    assert vocalrs.load_calls("song.selections.txt") == []
    with pytest.raises(vocalrs.FileError, match="also an input"):
        vocalrs.listen("song.wav").save("song.wav")
