"""Reading users' tables in each format, and writing ours."""

import csv
import shutil
import unicodedata
from dataclasses import replace

import crowsetta
import numpy as np
import praatio.textgrid
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from support.wav_files import build_guano_chunk, build_wav
from vocalrs import Call, TableError, load_calls, save_calls

RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
)
LABELS = ["NA", "01", "a", "A", "ü", "=cmd", "<b>", '"hi"', "'=x", "-", "a,b;c", None]
TABLE_NAMES = ["out.csv", "out.selections.txt", "bird.txt", "bird.TextGrid"]


@pytest.fixture
def load_text(bird, tmp_path):
    def load_text(text, name="bird.txt", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_calls(tmp_path / name, **options)

    return load_text


def summarise_calls(calls):
    return [(call.file.name, call.onset, call.offset, call.label) for call in calls]


def test_load_calls_merges_raven_views_of_one_selection(load_text):
    rows = "1\tWaveform 1\t1\t0.1\t0.2\t900\t5000\t\n1\tSpectrogram 1\t1\t0.1\t0.2\t900\t5000\ta\n"
    (call,) = load_text(f"{RAVEN_HEADER}\tAnnotation\n{rows}", "bird.Table.1.selections.txt")
    assert call == Call(call.file.with_name("bird.wav"), 0.1, 0.2, "a", low_hz=900, high_hz=5000)


def test_load_calls_converts_cumulative_raven_times_to_file_times(load_text, bird, tmp_path):
    (tmp_path / "wavs").mkdir()
    shutil.copy(bird, tmp_path / "wavs/second.wav")
    rows = "1\tS\t1\t0.1\t0.2\t0\t9\tC:\\old\\bird.wav\t0.100\n"
    rows += "2\tS\t1\t0.55\t0.7\t0\t9\t/old/second.wav\t0.100\n"
    calls = load_text(f"{RAVEN_HEADER}\tBegin Path\tFile Offset (s)\n{rows}")
    assert summarise_calls(calls) == [("bird.wav", 0.1, 0.2, None), ("second.wav", 0.1, 0.25, None)]
    assert calls[1].file.is_file()
    assert calls[0].group != calls[1].group
    with pytest.raises(TableError, match="File Offset"):
        load_text(f"{RAVEN_HEADER}\tBegin Path\tOther\n{rows}")


@pytest.mark.parametrize("column", ["Annotation", "Species", "Call Type", "CLASS"])
def test_load_calls_finds_the_label_column(load_text, column):
    (call,) = load_text(f'{RAVEN_HEADER}\tNotes\t{column}\n1\tS\t1\t0.1\t0.2\t0\t9\t5" tall\ta\n')
    assert (call.label, call.extra) == ("a", {"Notes": '5" tall'})


def test_load_calls_requires_label_column_for_ambiguous_labels(load_text):
    text = f"{RAVEN_HEADER}\tSpecies\tCall Type\n1\tS\t1\t0.1\t0.2\t0\t9\twren\talarm\n"
    with pytest.raises(TableError, match="'Species', 'Call Type' could each be the label"):
        load_text(text)
    (call,) = load_text(text, label_column="call type", group_column="Species")
    assert (call.label, call.group) == ("alarm", "wren")


def test_load_calls_accepts_a_table_without_labels(load_text):
    assert load_text(f"{RAVEN_HEADER}\n1\tS\t1\t0.1\t0.2\t0\t9\n")[0].label is None
    assert load_text(f"{RAVEN_HEADER}\tSpecies\n1\tS\t1\t0.1\t0.2\t0\t9\n")[0].label is None


def test_load_calls_returns_no_calls_for_a_table_without_rows(load_text):
    assert load_text(f"{RAVEN_HEADER}\tSpecies") == load_text("") == []


def test_load_calls_reads_audacity_bands_and_skips_points(load_text):
    calls = load_text(
        "May 2024\n0,1\t0,2\ta b\n\\\t900\t5000\n0.25\t0.25\tpoint\n\\\t1\t2\n0.3\t0.4\n"
    )
    assert summarise_calls(calls) == [("bird.wav", 0.1, 0.2, "a b"), ("bird.wav", 0.3, 0.4, None)]
    assert [call.high_hz for call in calls] == [5000, None]


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_load_calls_selects_the_textgrid_tier(load_text, tmp_path, form, encoding):
    grid = praatio.textgrid.Textgrid(0, 0.45)
    grid.addTier(praatio.textgrid.PointTier("beats", [(0.1, "x")], 0, 0.45))
    grid.addTier(praatio.textgrid.IntervalTier("notes", [(0.1, 0.2, "ü")], 0, 0.45))
    grid.addTier(praatio.textgrid.IntervalTier("songs", [(0.1, 0.4, "song")], 0, 0.45))
    grid.save(tmp_path / "saved", form, True)
    text = (tmp_path / "saved").read_text("utf-8")
    with pytest.warns(vocalrs.VocalrsWarning, match="3 'songs'"):
        assert summarise_calls(load_text(text, "bird.TextGrid", encoding)) == [
            ("bird.wav", 0.1, 0.2, "ü")
        ]
    for tier in ("songs", 3):
        assert load_text(text, "bird.TextGrid", encoding, tier=tier)[0].label == "song"
    with pytest.raises(TableError, match="2 'notes', 3 'songs'"):
        load_text(text, "bird.TextGrid", tier="beats")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "file,onset_s,offset_s,label\nbird.wav,0.1,0.25,Grünfink",
        "File;Start;END;Label\r\nbird.wav;0,1;0,25;Grünfink\r\n;;;\r\nTotal;0,1;0,25;\r\n",
        "Birds of May, 2024\n\nspecies , Begin , End (s) , filename\n\n"
        "Grünfink , 0.1 , 0.25 , BIRD.WAV\n",
        'sep=,\r"file","onset","offset","label"\r"bird.wav","0,1","0,25","Grünfink"\r\n',
        "label\tstart_ms\tduration (ms)\tfile\nGrünfink\t100\t150\t.\\bird.flac\n",
        "Recording ID,selection,time_start,time_end,label,channel\n"
        "bird.wav,1,0.1,0.25,Grünfink,left",
        "start|stop|class\n0:00.100|00:00:00.25|Grünfink\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*Western European")
def test_load_calls_reads_csv_delimiters_and_encodings(load_text, text, encoding):
    assert summarise_calls(load_text(text, "bird.csv", encoding)) == [
        ("bird.wav", 0.1, 0.25, "Grünfink")
    ]


@pytest.mark.filterwarnings("ignore:.*Western European")
def test_load_calls_reads_mac_roman_csv(load_text):
    text = "file,onset,offset,label\rbird.wav,0.1,0.25,Grünfink\r"
    assert summarise_calls(load_text(text, "bird.csv", "mac-roman")) == [
        ("bird.wav", 0.1, 0.25, "Grünfink")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,start,end\nbird.wav,0,1,0,2", "row 2: it has more cells"),
        ('file,start,end\nx.wav,"1,100","1,200"', "decimal or a thousands comma"),
        ("file,start,begin,end\nbird.wav,0.1,0.1,0.2", "'start', 'begin' could each be the onset"),
        ("file,start,label\nbird.wav,0.1,a", "no end time"),
        ("file,début,fin,label\nbird.wav,0.1,0.2,a", "no start time"),
        ("file,start,end\nbird.wav,0.1,", "only one of its two times"),
        ("file,start,end\nbird.wav,soon,0.2", "'soon' is not a number"),
        ('file,start,end,label\nbird.wav,0.1,0.2,"a\nbird.wav,0.3,0.4,b\n', "never closed"),
        ("file,start,end\nchecked by eye", "is not a call"),
        ("a,b\n1,2", "no header"),
    ],
)
def test_load_calls_names_the_cause_for_an_invalid_table(load_text, text, cause):
    with pytest.raises(TableError, match=cause):
        load_text(text, "t.csv")


def test_load_calls_fills_empty_times_and_clips_rounded_offsets(load_text):
    calls = load_text("file,onset_s,offset_s,label\nbird.wav,,,a\nbird.wav,0.1,0.451,b", "t.csv")
    assert summarise_calls(calls) == [("bird.wav", 0, 0.45, "a"), ("bird.wav", 0.1, 0.45, "b")]


def test_load_calls_reports_all_invalid_rows_in_one_error(load_text):
    rows = "bird.wav,0.1,0.46\nbird.wav,0.1,0.2\nbird.wav,0.3,0.2\nbird.wav,0.1,0.10002"
    causes = r"3 problems.*t\.csv, row 2.*past the end.*row 4.*after it starts.*row 5.*one sample"
    with pytest.raises(TableError, match=f"(?s){causes}"):
        load_text(f"file,start,end\n{rows}", "t.csv")


def test_load_calls_defers_validation_if_the_recording_is_missing(bird, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/t.csv").write_text("file,start,end\nbird.wav,0.1,0.4\nbird.wav,0.1,9")
    calls = load_calls(tmp_path / "tables/t.csv")
    with pytest.raises(vocalrs.AudioError, match="no such file"):
        vocalrs.estimate(calls[0])
    with pytest.raises(TableError, match="row 3"):
        load_calls(tmp_path / "tables/t.csv", audio=tmp_path)
    shutil.copy(bird, tmp_path / "tables")
    with pytest.raises(vocalrs.AudioError, match="past the end"):
        vocalrs.estimate(calls[1])


def test_load_calls_does_not_substitute_a_recording_of_equal_name(bird, tmp_path):
    for site in "ab":
        (tmp_path / "set" / site).mkdir(parents=True)
        (tmp_path / "set" / site / "r.txt").write_text("0.1\t0.2\tx")
    shutil.copy(bird, tmp_path / "set/a/r.wav")
    expected = [tmp_path / "set/a/r.wav", tmp_path / "set/b/r.wav"]
    assert [call.file for call in load_calls(tmp_path / "set")] == expected
    for site in "ab":
        (tmp_path / "set" / site / "r.txt").unlink()
    (tmp_path / "set/Labels.csv").write_text("file,label,year\na/r.wav,x,2024\nb/r.wav,x,2024")
    assert [call.file for call in load_calls(tmp_path / "set")] == expected


def test_load_calls_reports_a_mistyped_first_audacity_row(load_text):
    for first in ("0.1 0.2 a", "O.1\t0.2\ta"):
        with pytest.raises(TableError, match="row 1"):
            load_text(f"{first}\n0.3\t0.4\tb")


def test_measure_applies_time_expansion_from_settings_to_a_table(cli, load_text, tmp_path):
    load_text("0.1\t0.3\ta")
    (tmp_path / "s.toml").write_text("version = 1\ntime_expansion = 10")
    assert ",0.01,0.03," in cli("measure", "bird.txt", "--settings", "s.toml").stdout


def test_measure_rejects_an_output_that_is_an_input_table(cli, load_text):
    load_text("0.1\t0.3\ta")
    assert "also an input" in cli("measure", ".", "-o", "bird.txt", status=1).stderr


def test_load_calls_reads_class_directories_and_their_saved_tables(bird, tmp_path):
    for name in ("wren/x.wav", "long call/x.wav", "long call/x.flac"):
        (tmp_path / "set" / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(bird, tmp_path / "set" / name)
    (tmp_path / "set/notes.txt").touch()
    calls = load_calls(tmp_path / "set")
    assert [(call.label, call.offset) for call in calls] == [("long call", 0.45)] * 2 + [
        ("wren", 0.45)
    ]

    save_calls(calls, tmp_path / "set", format="audacity")
    save_calls(calls, tmp_path / "set/z.csv")
    (tmp_path / "set/README.txt").write_text("Recorded in May.")
    with pytest.warns(vocalrs.VocalrsWarning, match="skipped .*README"):
        assert load_calls(tmp_path / "set") == calls


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_save_calls_round_trips_in_each_format(bird, tmp_path, name):
    calls = [Call(bird, (1 + 300 * i) / 20_000, (i + 2) / 50, x) for i, x in enumerate(LABELS)]
    if name != "bird.TextGrid":
        calls[1] = replace(calls[1], low_hz=900.5, high_hz=5000)
    if name.startswith("out"):
        soundfile.write(tmp_path / "é two.wav", np.zeros((48_000, 2)), 48_000)
        other = Call(tmp_path / "é two.wav", 0.5, 0.75, "b", group="g", score=0.25, channel=1)
        calls = [
            replace(x, extra={"Species": "=1+1", "dB": "-6.50", "Start": "21:00"})
            for x in (other, *calls)
        ]
    save_calls(calls, tmp_path / name)
    assert load_calls(tmp_path / name) == calls


@given(st.text(min_size=1).filter(lambda text: text.isprintable() and text == text.strip()))
@pytest.mark.slow
def test_save_calls_round_trips_any_label_in_csv_and_raven(tmp_path_factory, label):
    directory = tmp_path_factory.mktemp("labels")
    calls = [Call(directory / "x.wav", 1, 2, label)]
    for name in TABLE_NAMES[:2]:
        save_calls(calls, directory / name)
        assert load_calls(directory / name) == [
            replace(calls[0], label=unicodedata.normalize("NFC", label))
        ]


def test_save_calls_escapes_spreadsheet_formulas(bird, tmp_path):
    save_calls([Call(bird, 0.1, 0.2, "=cmd", extra={"@note": "+A1"})], tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        assert not any(cell.startswith(("=", "+", "@")) for row in csv.reader(file) for cell in row)


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_save_calls_writes_real_times_only_in_csv(tmp_path, name):
    (tmp_path / "bird.wav").write_bytes(build_wav(after=build_guano_chunk("TE: 10")))
    calls = [Call(tmp_path / "bird.wav", 0.0125, 0.025, "a")]
    save_calls(calls, tmp_path / name)
    assert ("0.0125" if name == "out.csv" else "0.125") in (tmp_path / name).read_text()
    assert load_calls(tmp_path / name) == calls


@pytest.mark.slow
def test_save_calls_numbers_raven_selections_with_cumulative_times(bird, tmp_path):
    second = shutil.copy(bird, tmp_path / "second.wav")
    save_calls([Call(bird, 0.1, 0.2, "a"), Call(second, 0.1, 0.2, "b")], tmp_path / TABLE_NAMES[1])
    table = crowsetta.formats.bbox.Raven.from_file(tmp_path / TABLE_NAMES[1]).df
    assert table["Selection"].tolist() == [1, 2]
    assert table["begin_time_s"].tolist() == [0.1, 0.55]
    assert table["annotation"].tolist() == ["a", "b"]


@pytest.mark.slow
def test_save_calls_output_is_readable_by_praatio_and_crowsetta(bird, tmp_path):
    for name in TABLE_NAMES[2:]:
        save_calls([Call(bird, 0.00005, 0.2, "a"), Call(bird, 0.3, 0.4, "b")], tmp_path / name)
    entries = praatio.textgrid.openTextgrid(tmp_path / TABLE_NAMES[3], False).tiers[0].entries
    assert list(map(tuple, entries)) == [(0.00005, 0.2, "a"), (0.3, 0.4, "b")]
    for class_name, name in (("AudSeq", TABLE_NAMES[2]), ("TextGrid", TABLE_NAMES[3])):
        sequence = getattr(crowsetta.formats.seq, class_name).from_file(tmp_path / name).to_seq()
        assert (sequence.labels.tolist(), sequence.offsets_s.tolist()) == (["a", "b"], [0.2, 0.4])


def test_save_calls_rejects_two_recordings_in_an_audacity_table(bird, tmp_path):
    with pytest.raises(vocalrs.VocalrsError, match="one recording"):
        save_calls([Call(bird, 0, 0.1), Call(tmp_path / "b.wav", 0, 0.1)], tmp_path / "t.txt")


def test_save_calls_does_not_overwrite_a_recording(bird):
    with pytest.raises(vocalrs.VocalrsError, match="also an input"):
        save_calls([Call(bird, 0, 0.1)], bird, format="csv")


@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
def test_load_calls_reads_real_tables(data):
    directory = data / "annotation-formats"
    tables = [path for path in directory.rglob("*") if path.suffix in (".txt", ".TextGrid")]
    elephants = directory / "raven/elephant-listening-project/nn_ele_00-24hr_GeneralTest_v4.txt"
    calls = {table.name: load_calls(table) for table in tables}
    assert len(calls["2020_10_27_091634.Table.1.selections.txt"]) == 89
    assert len(calls["Recording_1_Segment_07.Table.1.selections.txt"]) == 279
    assert summarise_calls(calls[elephants.name])[0] == (
        "nn01d_20180127_000000.wav",
        29314.08,
        29318.487,
        None,
    )
    assert summarise_calls(calls["spinetail.txt"])[0] == ("spinetail.wav", 0.101385, 0.36752, "SP")
    assert calls["MSD-0003_20180427_2minstart00.Table.1.selections.txt"][0].label == "WOTH"
    assert (
        len({tuple(c.label for c in x) for name, x in calls.items() if "north_wind" in name}) == 1
    )

    single_file_calls = [
        call for i in range(1, 5) for call in calls[f"LBH {i} selection table example.txt"]
    ]
    multi_file_calls = calls["LBH multiple selection table warbleR.txt"]
    times = [
        sorted((call.file, call.onset) for call in x) for x in (single_file_calls, multi_file_calls)
    ]
    assert all(a[0] == b[0] and abs(a[1] - b[1]) < 5e-4 for a, b in zip(*times, strict=True))
