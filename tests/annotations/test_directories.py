"""Loading a directory that contains corrections and outputs beside the user's tables."""

import csv
import shutil
from dataclasses import replace

import pytest

import vocalrs
from support.songs import write_songs
from vocalrs import TableError, VocalrsWarning, load_calls, save_calls
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.ui.viewer.table import CallTable


@pytest.fixture
def calls(tmp_path):
    """Two songs, each with a Raven table."""
    song_calls = write_songs(tmp_path, range(2))
    (tmp_path / "labels.csv").unlink()
    save_calls(song_calls, tmp_path, format="raven")
    return song_calls


def sort_labels(calls):
    return sorted(call.label for call in calls)


@pytest.mark.parametrize("ending", [".selections.txt", ".TextGrid"])
def test_load_calls_uses_the_latest_correction(calls, tmp_path, ending):
    save_calls(calls[:5], tmp_path / f"song0.edited{ending}")
    save_calls([fixed := replace(calls[0], label="fixed")], tmp_path / f"song0.edited-2{ending}")
    with pytest.warns(VocalrsWarning, match="edited-2.* was read in place of .*, song0"):
        loaded = load_calls(tmp_path)
    assert sort_labels(loaded) == sort_labels([fixed, *calls[12:]])
    assert {call.file for call in loaded} == {call.file for call in calls}


def test_load_calls_applies_a_directory_correction_only_to_covered_tables(calls, tmp_path):
    save_calls(calls[1:-1], tmp_path / "calls.edited.csv")
    with pytest.warns(VocalrsWarning, match="in place of"):
        assert len(load_calls(tmp_path)) == 22
    save_calls(calls[:12], tmp_path / "calls.edited.csv")
    with pytest.warns(VocalrsWarning, match=r"in place of \S*song0\S*$"):
        assert sort_labels(load_calls(tmp_path)) == sort_labels(calls)


@pytest.mark.slow
def test_load_calls_skips_job_outputs(calls, model, tmp_path):
    vocalrs.write_htk(tmp_path / "project", calls)
    vocalrs.annotate_many(model, tmp_path, output=tmp_path / "found.csv")
    vocalrs.survey(tmp_path, raven=tmp_path)
    with pytest.warns(VocalrsWarning, match="skipped .*found.csv, song0.*, song1.*, as a model's"):
        assert sort_labels(load_calls(tmp_path)) == sort_labels(calls)
    assert len(vocalrs.find_sources([tmp_path])) == 2


@pytest.fixture
def class_directories(songs, tmp_path):
    for label, song in (("a", songs[0]), ("b", songs[-1])):
        (tmp_path / label).mkdir()
        shutil.copy(song.file, tmp_path / label)


def test_load_calls_prefers_class_directories_to_detections(class_directories, tmp_path):
    vocalrs.survey(tmp_path, raven=tmp_path / "tables")
    assert sort_labels(load_calls(tmp_path)) == ["a", "b"]


def test_load_calls_warns_of_a_class_directory_that_tables_omit(class_directories, tmp_path):
    save_calls([vocalrs.Call(tmp_path / "a" / "song0.wav", 0, 1, "x")], tmp_path / "one.csv")
    with pytest.warns(VocalrsWarning, match="omit its subdirectory b"):
        load_calls(tmp_path)


def test_load_calls_uses_the_recordings_of_a_copied_directory(calls, tmp_path, tmp_path_factory):
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "songs")
    assert {call.file.parent for call in load_calls(copy)} == {copy}


def test_detect_backs_up_an_output_with_edited_labels(calls, cli, tmp_path):
    cli("detect", "song0.wav", "-o", "found.csv")
    (tmp_path / "found.csv").write_text(
        edited_text := (tmp_path / "found.csv").read_text().replace(",,", ",mine,", 1)
    )
    cli("detect", "song0.wav", "-o", "found.csv")
    assert (tmp_path / "found.csv.1.bak").read_text() == edited_text


def test_to_pandas_gives_detections_a_float_peak_hz(calls, tmp_path):
    assert vocalrs.to_pandas(vocalrs.detect(tmp_path / "song0.wav")).peak_hz.dtype == float


def test_load_calls_opens_no_recording_outside_within(songs, tmp_path, monkeypatch):
    vocalrs.save_calls(songs, tmp_path / "far.csv")
    monkeypatch.setattr("vocalrs.annotations.tables.open_recording", pytest.fail)
    assert len(vocalrs.load_calls(tmp_path / "far.csv", within=tmp_path)) == len(songs)


def round_times(calls):
    return [replace(x, onset=round(x.onset, 3), offset=round(x.offset, 3)) for x in calls]


def test_load_calls_combines_labels_csv_with_other_tables(calls, tmp_path):
    save_calls(third := write_songs(tmp_path, [2]), tmp_path / "labels.csv")
    assert sort_labels(load_calls(tmp_path)) == sort_labels(calls + third)


def test_load_calls_deduplicates_calls_across_tables(calls, tmp_path):
    save_calls(round_times(calls), tmp_path / "labels.csv")
    with pytest.warns(VocalrsWarning, match="counted once"):
        assert sort_labels(load_calls(tmp_path)) == sort_labels(calls)


@pytest.mark.parametrize("change", [lambda x: x[1:], lambda x: [replace(x[0], label="b"), *x[1:]]])
def test_load_calls_lists_conflicting_tables(calls, tmp_path, change):
    save_calls(change(calls), tmp_path / "labels.csv")
    with pytest.raises(TableError, match=r"(?s)pass the tables.*labels.csv and .*song0.*song0.wav"):
        load_calls(tmp_path)


def test_load_calls_combines_one_table_per_label(calls, tmp_path):
    for table in tmp_path.glob("*.txt"):
        table.unlink()
    for label in set(sort_labels(calls)):
        save_calls([call for call in calls if call.label == label], tmp_path / f"{label}.csv")
    assert sort_labels(load_calls(tmp_path)) == sort_labels(calls)


def save_correction(directory, name, label):
    table = CallTable(RootDirectory(directory), name, {})
    table.relabel(1, label)
    table.delete(0)
    return table.save(table.suggest_output_name())


@pytest.mark.filterwarnings("ignore:.*(in place of|counted once)")
def test_load_calls_drops_copies_of_a_corrected_table(calls, tmp_path):
    save_calls(calls, tmp_path / "labels.csv")
    save_correction(tmp_path, "song0.selections.txt", "fixed")
    assert sort_labels(load_calls(tmp_path)) == sorted(["fixed", *sort_labels(calls[2:])])


def test_load_calls_applies_a_calls_csv_correction_only_to_that_table(calls, tmp_path):
    (tmp_path / "song0.selections.txt").unlink()
    save_calls(calls[:12], tmp_path / "calls.csv")
    save_correction(tmp_path, "calls.csv", "fixed")
    with pytest.warns(VocalrsWarning, match=r"in place of \S*calls.csv$"):
        assert sort_labels(load_calls(tmp_path)) == sorted(["fixed", *sort_labels(calls[2:])])


@pytest.mark.filterwarnings("ignore:.*in place of")
def test_load_calls_orders_corrections_by_time_before_number(tmp_path):
    calls = write_songs(tmp_path, [0])
    first = save_correction(tmp_path, "labels.csv", "first")
    second = save_correction(tmp_path, first.name, "second")
    first.unlink()
    assert save_correction(tmp_path, second.name, "third") == first
    assert sort_labels(load_calls(tmp_path)) == sorted(["third", *sort_labels(calls[4:])])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["measure", "detect"])
def test_load_calls_marks_labels_edited_in_a_result_and_a_rerun_backs_them_up(
    bird, cli, tmp_path, command
):
    (directory := tmp_path / "set" / "site").mkdir(parents=True)
    shutil.move(bird, directory)
    for _ in range(2):
        cli(command, "set/site", "-o", table := tmp_path / "set" / "out.csv")
    assert not list(tmp_path.rglob("*.bak"))
    header, row = csv.reader(table.read_text().splitlines())
    row[header.index("label")] = "mine"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([header, row])
    assert [(call.label, call.status) for call in load_calls("set")] == [("mine", "marked")]
    edited_text = table.read_text()
    cli("estimate", "set/site", "-o", table)
    assert table.with_name("out.csv.1.bak").read_text() == edited_text


@pytest.mark.parametrize("format", ["audacity", "textgrid", "raven", "csv"])
@pytest.mark.slow
def test_load_calls_reads_annotate_output_as_predicted(songs, model, cli, tmp_path, format):
    shutil.copy(songs[-1].file, tmp_path)
    model.save("model.vocalrs")
    cli("annotate", ".", "-m", "model.vocalrs", "-o", ".", "--format", format)
    assert [call.status for call in load_calls(tmp_path)] == ["predicted"] * 12
    assert "predicted" in cli("evaluate", ".", status=1).stderr


def test_load_calls_prefers_manual_annotations_to_birdnet_predictions(calls, tmp_path):
    (tmp_path / "song0.BirdNET.results.csv").write_text(
        "Start (s),End (s),Scientific name,Common name,Confidence\n0,3,Parus major,Great Tit,0.4"
    )
    with pytest.warns(VocalrsWarning, match="BirdNET.results.csv, as a model's predictions"):
        assert sort_labels(load_calls(tmp_path)) == sort_labels(calls)


def test_load_calls_skips_output_of_listen(songs, cli, tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        shutil.copy(songs[0].file, tmp_path / label)
    cli("listen", "a/song0.wav", "-o", "a/x.wav")
    assert sort_labels(load_calls(tmp_path)) == ["a", "b"]


@pytest.mark.slow
def test_annotate_many_preserves_manual_tables_in_its_output_directory(calls, model, cli, tmp_path):
    for _ in range(2):
        with pytest.warns(VocalrsWarning, match=r"predictions are in song.\.vocalrs\.selections"):
            vocalrs.annotate_many(model, tmp_path, output=tmp_path, format="raven")
    assert (len(list(tmp_path.glob("*.txt"))), list(tmp_path.glob("*.bak"))) == (4, [])
    with pytest.warns(VocalrsWarning, match="skipped"):
        assert [call.status for call in load_calls(tmp_path)] == ["marked"] * 24
    with pytest.warns(VocalrsWarning, match="skipped"):
        scores = vocalrs.compare(tmp_path, tmp_path)
    assert {prediction.status for _, prediction in scores.pairs} == {"predicted"}


def test_load_calls_infers_predicted_from_a_score_column(bird, tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "file,onset_s,offset_s,label,score\nbird.wav,0,0.1,a,0.9"
    )
    assert load_calls(table)[0].status == "predicted"
