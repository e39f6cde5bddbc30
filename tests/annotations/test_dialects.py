"""Other tools' tables, both unmodified and as saved by a spreadsheet."""

import json
import warnings

import numpy as np
import openpyxl
import pytest
import soundfile

from vocalrs import TableError, VocalrsWarning, load_calls

RAVEN_HEADER = "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz)"
PREDICTED_FIELDS = {
    "onset": 0.0,
    "offset": 3.0,
    "label": "Great Tit",
    "status": "predicted",
    "label_score": 0.8,
}
MARKED_FIELDS = {"onset": 0.5, "offset": 0.7, "label": "tit", "status": "marked"}
BAND_FIELDS = {"low_hz": 1200, "high_hz": 2800}
# Each table's name, its lines, and the fields of its calls.
TABLES = {
    "BirdNET csv": (
        "rec.BirdNET.results.csv",
        ["Start (s),End (s),Scientific name,Common name,Confidence", "0,3.0,P major,Great Tit,0.8"],
        [PREDICTED_FIELDS],
    ),
    "BirdNET table": (
        "rec.BirdNET.selection.table.txt",
        [
            f"{RAVEN_HEADER},Common Name,Species Code,Confidence,Begin Path,File Offset (s)",
            "1,Spectrogram 1,1,0,3.0,150,3900,Great Tit,gretit1,0.8,C:\\site\\rec.wav,0",
            "2,Spectrogram 1,1,3,6.0,150,3900,nocall,nocall,1.0,C:\\site\\rec.wav,3",
        ],
        [PREDICTED_FIELDS],
    ),
    "BirdNET r": (
        "rec.BirdNET.results.r.csv",
        [
            "filepath,start,end,scientific_name,common_name,confidence,lat,lon,week,overlap",
            "rec.wav,0,3.0,Parus major,Great Tit,0.8,-1,-1,-1,0",
        ],
        [PREDICTED_FIELDS],
    ),
    "BirdNET kaleidoscope": (
        "BirdNET_Kaleidoscope.csv",
        [
            "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence",
            "D:\\survey,site,rec.wav,0,3.0,Parus major,Great Tit,0.8",
        ],
        [PREDICTED_FIELDS],
    ),
    "Kaleidoscope": (
        "id.csv",
        [
            "INDIR,FOLDER,IN FILE,OFFSET,DURATION,AUTO ID*,Fmin,Fmax,MANUAL ID",
            "D:\\survey,,rec.wav,0.0,2.0,PIPPIP,44.1,61.5,",
            "D:\\survey,,rec.wav,2.0,2.0,PIPPIP,44.1,61.5,PIPPYG",
            "D:\\survey,,rec.wav,4.0,1.0,Noise,,,",
        ],
        [
            {"offset": 2.0, "label": "PIPPIP", "status": "predicted", "low_hz": None},
            {"onset": 2.0, "offset": 4.0, "label": "PIPPYG", "status": "marked"},
        ],
    ),
    "warbleR": (
        "selections.csv",
        [
            "sound.files,channel,selec,start,end,bottom.freq,top.freq,species",
            "rec.wav,1,1,0.5,0.7,1.2,2.8,tit",
        ],
        [MARKED_FIELDS | BAND_FIELDS | {"channel": 0}],
    ),
    "DAS": (
        "rec_annotations.csv",
        ["name,start_seconds,stop_seconds", "tit,0.5,0.7", "pulse,1.5,1.5", "unused,,0.0"],
        [MARKED_FIELDS],
    ),
    "DCASE": (
        "truth.csv",
        [
            "Audiofilename,Starttime,Endtime,tit,wren",
            "rec.wav,0.5,0.7,POS,NEG",
            "rec.wav,2.5,2.7,UNK,UNK",
        ],
        [MARKED_FIELDS],
    ),
    "opensoundscape": (
        "boxes.csv",
        ["audio_file,annotation,start_time,end_time,low_f,high_f", "rec.wav,tit,0.5,0.7,1200,2800"],
        [MARKED_FIELDS | BAND_FIELDS],
    ),
    "opensoundscape's scores": (
        "scores.csv",
        ["file,start_time,end_time,Great Tit,Wren", "rec.wav,0,3,0.8,0.1", "rec.wav,3,6,0.2,0.3"],
        [PREDICTED_FIELDS],
    ),
    "batdetect2": (
        "rec.wav.csv",
        [
            "id,det_prob,start_time,end_time,high_freq,low_freq,class,class_prob",
            "0,0.9,0.5,0.7,2800,1200,tit,0.6",
        ],
        [MARKED_FIELDS | BAND_FIELDS | {"status": "predicted", "score": 0.9, "label_score": 0.6}],
    ),
}
TEXT_VARIANTS = {
    "unmodified": lambda lines: "\n".join(lines),
    "tabs": lambda lines: "\n".join(lines).replace(",", "\t"),
    "semicolons": lambda lines: "\n".join(lines).replace(",", ";"),
    "capitals": lambda lines: "\n".join([lines[0].upper(), *lines[1:]]),
    "CRLF": lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n",
    "title and empty rows": lambda lines: "Site 4, May\n\n" + "\n,,\n\n".join(lines) + "\n,,\n",
}


@pytest.fixture
def load_text(tmp_path):
    soundfile.write(tmp_path / "rec.wav", np.zeros((48_000, 2)), 8000)

    def load_text(text, name="rec.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return load_calls(tmp_path / name)

    return load_text


def summarise_calls(calls):
    return [(call.onset, call.offset, call.label) for call in calls]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("tool", TABLES)
def test_load_calls_reads_each_dialect(load_text, tmp_path, tool, variant):
    name, lines, expected = TABLES[tool]
    calls = load_text(TEXT_VARIANTS[variant](lines), name)
    assert {call.file for call in calls} == {tmp_path / "rec.wav"}
    for call, fields in zip(calls, expected, strict=True):
        actual = {name: getattr(call, name) for name in fields}
        # Where a class is named by its column, it has the header's case.
        assert actual in (fields, fields | {"label": fields["label"].upper()})


def test_load_calls_reads_birdnet_audacity_labels_as_predicted(load_text):
    (call,) = load_text("0\t3.0\tParus major, Great Tit\t0.8000\n", "rec.BirdNET.results.txt")
    assert {name: getattr(call, name) for name in PREDICTED_FIELDS} == PREDICTED_FIELDS


@pytest.mark.parametrize("tool", ["DAS", "DCASE", "Kaleidoscope", "BirdNET table"])
def test_load_calls_warns_of_rows_that_are_not_calls(load_text, tool):
    with pytest.warns(VocalrsWarning, match="skipped 1 "):
        load_text("\n".join(TABLES[tool][1]), TABLES[tool][0])


def test_load_calls_reads_a_workbook(load_text, tmp_path):
    book = openpyxl.Workbook()
    for row in (["May"], [], ["File", "Start", "End", "Label"], ["rec.wav", 0.5, 0.7, 1], []):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert summarise_calls(load_calls(tmp_path / "labels.xlsx")) == [(0.5, 0.7, "1")]
    assert summarise_calls(load_calls(tmp_path)) == [(0.5, 0.7, "1")]


@pytest.mark.parametrize(
    ("name", "text", "format_name"),
    [
        ("rec.wav.json", json.dumps({"annotation": []}), "JSON"),
        ("rec.txt", json.dumps({"annotation": []}), "JSON"),
        ("Annotation.xml", "<Sequences/>", "XML"),
        ("rec.svl", "<sv/>", "Sonic Visualiser"),
    ],
)
def test_load_calls_explains_how_to_convert_an_unsupported_format(
    load_text, name, text, format_name
):
    with pytest.raises(TableError, match=f"{format_name}.*CSV"):
        load_text(text, name)


def test_load_calls_reads_a_time_beside_a_duration_as_the_onset(load_text):
    assert summarise_calls(load_text("file,label,time,duration\nrec.wav,a,0.5,0.25")) == [
        (0.5, 0.75, "a")
    ]


def test_load_calls_rejects_an_unrecognised_time_column(load_text):
    for header in ("file,time,label", "file,when,label"):
        with pytest.raises(TableError, match=f"'{header.split(',')[1]}' may hold times"):
            load_text(f"{header}\nrec.wav,0.5,a")


def test_load_calls_reads_a_file_list_as_entire_recordings(load_text):
    assert summarise_calls(load_text("file\nrec.wav")) == [(0, 6, None)]


@pytest.mark.parametrize("label", ["β1", "a→b", "żuraw", "é", "Ã©"])
def test_load_calls_preserves_utf8_labels(load_text, label):
    assert load_text(f"file,onset_s,offset_s,label\nrec.wav,0.5,0.7,{label}")[0].label == label


def test_load_calls_detects_cumulative_raven_times_in_any_row_order(load_text, tmp_path):
    soundfile.write(tmp_path / "later.wav", np.zeros(48_000), 8000)
    rows = ["2,Spectrogram 1,1,8,8.5,1,9,later.wav", "1,Spectrogram 1,1,1,1.5,1,9,rec.wav"]

    def load_or_get_error(rows):
        try:
            text = "\n".join([f"{RAVEN_HEADER},Begin File", *rows]).replace(",", "\t")
            return sorted((x.file.name, x.onset) for x in load_text(text, "all.selections.txt"))
        except TableError as error:
            return str(error)

    assert load_or_get_error(rows) == load_or_get_error(rows[::-1])
    assert "File Offset" in load_or_get_error(rows)


@pytest.mark.parametrize("row", ["1,1,1,9,rec.wav,1,a", "5.5,6.5,1,9,rec.wav,5.5,a"])
def test_load_calls_skips_raven_points_and_cross_file_selections(load_text, tmp_path, row):
    soundfile.write(tmp_path / "later.wav", np.zeros(48_000), 8000)
    header = f"{RAVEN_HEADER},Begin File,File Offset (s),Annotation"
    lines = [header, f"1,Spectrogram 1,1,{row}", "2,Spectrogram 1,1,8,8.5,1,9,later.wav,2,b"]
    with pytest.warns(VocalrsWarning, match="skipped 1 "):
        calls = load_text("\n".join(lines).replace(",", "\t"), "all.selections.txt")
    assert summarise_calls(calls) == [(2, 2.5, "b")]


def test_load_calls_warns_of_audacity_points(load_text):
    with pytest.warns(VocalrsWarning, match="skipped 1 point"):
        assert summarise_calls(load_text("1\t1\tclick\n2\t3\ta\n", "rec.txt")) == [(2, 3, "a")]


def test_load_calls_warns_of_an_empty_table(load_text):
    with pytest.warns(VocalrsWarning, match="empty"):
        assert load_text("") == []


@pytest.mark.parametrize(
    ("written", "onset", "warning_count"), [("5e-05", 5e-05, 0), ("-0.2", 0, 1)]
)
def test_load_calls_reads_exponent_and_negative_textgrid_times(
    load_text, written, onset, warning_count
):
    text = f"""File type = "ooTextFile"\nObject class = "TextGrid"\n
xmin = {written}\nxmax = 6\ntiers? <exists>\nsize = 1\nitem []:\n item [1]:
  class = "IntervalTier"\n  name = "calls"\n  xmin = {written}\n  xmax = 6\n  intervals: size = 2
  intervals [1]:\n   xmin = {written}\n   xmax = 0.5\n   text = "a"
  intervals [2]:\n   xmin = 0.5\n   xmax = 6\n   text = ""\n"""
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert summarise_calls(load_text(text, "rec.TextGrid")) == [(onset, 0.5, "a")]
    assert len(caught) == warning_count


@pytest.mark.parametrize(
    ("tool", "old", "new", "cause"),
    [
        ("Kaleidoscope", ",0.0,2.0", ",,2.0", "no start time"),
        ("DCASE", "POS", "PSO", "'pso' is not"),
    ],
)
def test_load_calls_names_an_invalid_cell(load_text, tool, old, new, cause):
    with pytest.raises(TableError, match=cause):
        load_text("\n".join(TABLES[tool][1]).replace(old, new))


def test_load_calls_reads_a_real_directory_with_only_file_offsets(data):
    assert len(load_calls(data / "annotation-formats/raven/elephant-listening-project")) == 758
