"""Tables from other tools: columns found by their words, mapped by the user, or reported."""

import csv
import math
import warnings

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from vocalrs import Call, OptionError, TableError, VocalrsWarning, load_calls, save_calls

pytestmark = pytest.mark.filterwarnings("error::vocalrs.VocalrsWarning")

RAVEN = "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz)"
KALEIDOSCOPE = "INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,AUTO ID,PULSES,MANUAL ID"
OUR_ID_CSV = (
    "INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,DATE,TIME,HOUR,DATE-12,TIME-12,HOUR-12,AUTO ID,"
    "PULSES,MATCHING,MATCH RATIO,ALTERNATE 1,ALTERNATE 2,MANUAL ID"
)
OWL = (1, 4, "Barn Owl", 0.75, "predicted")
CONFIRMED_OWL = (4, 6, "Barn Owl", None, "confirmed")
LOGIT = round(math.log(3), 9)
# Each tool's lines, and the `summarise_calls` of its calls.
TOOL_TABLES = {
    "birdnet library": (
        [
            "input,start_time,end_time,species_name,confidence",
            "rec.wav,00:00:01.00,00:00:04.00,Tyto alba_Barn Owl,0.750000",
            "rec.wav,00:00:04.00,00:00:07.00,Engine_Engine,0.5",
        ],
        [OWL, (4, 6, "Engine", 0.5, "predicted")],
    ),
    "BirdNET 3 for Kaleidoscope": (
        ["INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH,TOP1DIST", ".,,rec.wav,1,3,Barn Owl,0.75"],
        [OWL],
    ),
    "Kaleidoscope clusters": (
        [
            "INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,TOP1MATCH*,TOP1DIST,TOP2MATCH,TOP2DIST",
            ".,,rec.wav,0,1,3,Barn Owl,0.25,Frog,0.5",
        ],
        [(1, 4, "Barn Owl", None, "predicted")],
    ),
    "BirdNET with both names in label": (
        [
            "common_name,scientific_name,start_time,end_time,confidence,label",
            "Barn Owl,Tyto alba,1,4,0.75,Tyto alba_Barn Owl",
        ],
        [OWL],
    ),
    "BirdNET-Go": (
        ["Start (s),End (s),Scientific name,Common name,Confidence", "1,4,T alba,Barn Owl,0.75"],
        [OWL],
    ),
    "BirdNET-Pi for one recording": (
        ["Start (s),End (s),Sci_Name,Com_Name,Confidence", "1,4,Tyto alba,Barn Owl,0.75"],
        [OWL],
    ),
    "Chirpity CSV": (
        [
            "File,Detection start,Detection end,Common name,Latin name,Confidence,Label,"
            "File offset,Start (s),Model",
            "rec.wav,2025-03-01 23:59:58.000,2025-03-02 00:00:01.000,Barn Owl,Tyto alba,0.75,Song,"
            "00:00:01,1,nocmig",
            "rec.wav,2025-03-02 00:00:01.000,2025-03-02 00:00:03.000,Barn Owl,Tyto alba,confirmed,,"
            "00:00:04,4,nocmig",
        ],
        [OWL, CONFIRMED_OWL],
    ),
    "Chirpity for Raven": (
        [
            f"{RAVEN},Common Name,Confidence,Begin Path,File Offset (s)",
            "1,Spectrogram 1,1,1,4,0,15000,Barn Owl,0.75,rec.wav,1",
            "2,Spectrogram 1,1,4,6,0,15000,Barn Owl,2,rec.wav,4",
        ],
        [OWL, CONFIRMED_OWL],
    ),
    "BTO": (
        [
            "RECORDING FILE NAME,ORIGINAL FILE NAME,ORIGINAL FILE PART,LATITUDE,SPECIES,"
            "ENGLISH NAME,SPECIES GROUP,PROBABILITY,TIME",
            "x_000.wav,rec.wav,0,52.1,Nycnoc,Noctule,bat,0.75,22:10:00",
        ],
        [(0, 6, "Nycnoc", 0.75, "predicted")],
    ),
    "SonoBat": (
        [
            "Path,Filename,HiF,LoF,SppAccp,Prob,#Maj,Fc mean,Species Manual ID",
            "D:\\x\\rec.wav,rec.wav,1,,Mylu,0.75,9,40.2,",
            "D:\\x\\rec.wav,rec.wav,,1,Epfu,0.5,4,27.5,Lano",
        ],
        [(0, 6, "Mylu", 0.75, "predicted"), (0, 6, "Lano", None, "marked")],
    ),
    "Perch": (
        [
            "idx,project,filename,window_start,window_end,label,logits",
            f"7,demo,rec.wav,1.0,4.0,Barn Owl,{LOGIT}",
        ],
        [OWL],
    ),
    "HawkEars CSV": (["recording,name,start_time,end_time,score", "rec,Barn Owl,1,4,0.75"], [OWL]),
    "HawkEars for Raven": (
        [
            f"{RAVEN},Common Name,Scientific Name,Species Code,eBird Code,Species,Confidence",
            "1,Spectrogram 1,1,1,4,500,900,Barn Owl,Tyto alba,BANO,brnowl,BANO,0.75",
        ],
        [OWL],
    ),
    "Nighthawk": (
        [
            "start_sec,end_sec,filename,path,order,prob_order,group,prob_group,species,"
            "prob_species,predicted_category,prob",
            "1,4,rec.wav,Q:\\x\\rec.wav,Passeriformes,0.99,ZEEP,0.75,,,ZEEP,0.75",
        ],
        [(1, 4, "ZEEP", 0.75, "predicted")],
    ),
    "Koogu": ([f"{RAVEN},Tags,Score", "1,Spectrogram 1,1,1,4,50,900,Barn Owl,0.75"], [OWL]),
    "DeepSqueak": (
        [
            "ID,Label,Accepted,Score,Begin Time (s),End Time (s),Call Length (s)",
            "1,USV,1,0.75,1,4,3",
            "2,USV,0,0.25,4,5,1",
        ],
        [(1, 4, "USV", 0.75, "predicted"), (4, 5, "USV", 0.25, "rejected")],
    ),
    "Arbimon": (
        [
            "id,recording,site,species,songtype,x1,x2,y1,y2,frequency,validated,score",
            "1,rec.wav,A,Barn Owl,Call,1,4,500,900,4000,(not validated),0.75",
            "2,rec.wav,A,Barn Owl,Call,4,5,500,900,4000,not present,0.25",
            "3,rec.wav,A,Barn Owl,Call,5,6,500,900,4000,present,0.5",
        ],
        [OWL, (4, 5, "Barn Owl", 0.25, "rejected"), (5, 6, "Barn Owl", 0.5, "confirmed")],
    ),
}
# For each role, names with the cell that means the same under each.
SPELLINGS = [
    [("file", "rec.wav"), ("source_file", "rec"), ("clip", "rec.wav"), ("Audio Path", "rec.wav")],
    [("t_start", 1), ("Call start time (sec)", 1), ("segmentStartMs", 1000), ("start_offset", 1)],
    [("t_end", 4), ("Detection End", 4), ("event_stop_ms", 4000), ("Call length (s)", 3)],
    [
        (name, "Barn Owl")
        for name in ("species_name", "class_name", "taxon", "prediction", "Predicted Label",
                     "English name", "Sound type", "top1_species", "yolo_class", "label")
    ],
    [("confidence", 0.75), ("Probability", 0.75), ("class_prob", 0.75), ("Confidence (%)", 75),
     ("conf", "75%"), ("logit", LOGIT), ("cnn_v2_score", 0.75), ("Detection Score", 0.75)],
    [("min_freq", 500), ("Minimum frequency (kHz)", 0.5), ("freq_lo_hz", 500), ("f_low", 500)],
    [("max_freq", 900), ("Upper Frequency [kHz]", 0.9), ("freq_hi_hz", 900), ("HighFreq", 900)],
]  # fmt: skip


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("headers")
    soundfile.write(directory / "rec.wav", np.zeros(48_000), 8000)
    return directory


@pytest.fixture(scope="module")
def load_lines(directory):
    def load_lines(*lines, name="rec.csv", **options):
        (directory / name).write_text("\n".join(lines), encoding="utf-8")
        return load_calls(directory / name, **options)

    return load_lines


def summarise_calls(calls):
    return [
        (x.onset, x.offset, x.label, x.label_score and round(x.label_score, 6), x.status)
        for x in calls
    ]


@pytest.mark.slow
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("tool", TOOL_TABLES)
def test_load_calls_reads_labels_scores_and_statuses(load_lines, directory, tool, delimiter):
    lines, expected = TOOL_TABLES[tool]
    calls = load_lines(*(line.replace(",", delimiter) for line in lines))
    assert summarise_calls(calls) == expected
    assert {(call.file, call.own_group) for call in calls} == {(directory / "rec.wav", None)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["saved.csv", "saved.selections.txt"])
@pytest.mark.parametrize("tool", TOOL_TABLES)
def test_save_calls_preserves_another_tools_calls(load_lines, directory, tool, name):
    lines, expected = TOOL_TABLES[tool]
    save_calls(load_lines(*lines), directory / name)
    assert summarise_calls(load_calls(directory / name)) == expected


@pytest.mark.slow
@given(
    st.tuples(*map(st.sampled_from, SPELLINGS)).flatmap(st.permutations),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_load_calls_finds_plainly_named_columns_in_any_order(load_lines, columns, change_case):
    names, cells = zip(*columns, strict=True)
    calls = load_lines(change_case(",".join(names)), ",".join(map(str, cells)), name="other.csv")
    assert summarise_calls(calls) == [OWL]
    assert (calls[0].file.name, calls[0].band, calls[0].extra) == ("rec.wav", (500, 900), {})


def test_load_calls_reads_mupet_times_and_limits(load_lines):
    (call,) = load_lines(
        "Syllable number,Syllable start time (sec),Syllable end time (sec),inter-syllable interval"
        " (sec),syllable duration (msec),starting frequency (kHz),minimum frequency (kHz),maximum"
        " frequency (kHz),peak syllable amplitude (dB)",
        "1,2.0,2.25,_,250,1.5,1.25,3.5,-12",
    )
    assert (call.file.name, call.onset, call.offset) == ("rec.wav", 2, 2.25)
    assert call.band == (1250, 3500)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("rec.BirdNET.results.txt", "1.0\t4.0\tTyto alba_Barn Owl\t0.75"),
        ("rec_scores.txt", "1.0\t4.0\tBarn Owl;0.75"),
    ],
)
def test_load_calls_reads_scores_in_audacity_labels(load_lines, name, line):
    calls = load_lines(line, name=name)
    assert (summarise_calls(calls), calls[0].file.name) == ([OWL], "rec.wav")


@pytest.mark.parametrize(
    ("name", "cell"),
    [("confidence", "3"), ("Confidence", "high"), ("z_score", "4.5"), ("min_confidence", "0.1")],
)
def test_load_calls_keeps_ratings_and_settings_as_extras(load_lines, name, cell):
    (call,) = load_lines(f"file,onset_s,offset_s,label,{name}", f"rec.wav,1,4,a,{cell}")
    assert (call.status, call.score, call.extra) == ("marked", None, {name: cell})


def test_load_calls_marks_a_row_that_a_person_added_without_a_score(load_lines):
    calls = load_lines("start,end,species,probability", "1,4,Barn Owl,0.75", "4,5,Frog,")
    assert summarise_calls(calls) == [OWL, (4, 5, "Frog", None, "marked")]


def test_load_calls_keeps_a_row_with_a_nan_score_predicted(load_lines):
    calls = load_lines("start,end,species,probability", "1,4,Barn Owl,0.75", "4,5,Frog,NaN")
    assert summarise_calls(calls) == [OWL, (4, 5, "Frog", None, "predicted")]


def test_load_calls_reads_a_no_break_space_in_a_label_as_a_space(load_lines):
    assert summarise_calls(load_lines("start,end,species,prob", "1,4,Barn\xa0Owl,0.75")) == [OWL]


def test_load_calls_keeps_predictions_under_another_of_the_models_names(load_lines):
    lines = TOOL_TABLES["BirdNET-Go"][0]
    calls = load_lines(*lines, label_column="Scientific name")
    assert summarise_calls(calls) == [(1, 4, "T alba", 0.75, "predicted")]


@pytest.mark.parametrize("name", ["Annotation", "Species"])
def test_load_calls_keeps_the_prediction_that_a_person_corrected(load_lines, name):
    header = f"start,end,Common name,Confidence,{name}"
    corrected, unchecked = load_lines(header, "4,5,Barn Owl,0.5,Frog", "1,4,Barn Owl,0.75,")
    assert summarise_calls([corrected, unchecked]) == [(4, 5, "Frog", None, "marked"), OWL]
    assert corrected.extra == {"first_label": "Barn Owl", "first_label_score": "0.5"}


def test_load_calls_prefers_a_class_name_to_its_number(load_lines):
    calls = load_lines("start,end,class_id,class_name,conf", "1,4,7,Barn Owl,0.75")
    assert summarise_calls(calls) == [OWL]


def test_save_calls_keeps_extras_whose_names_suggest_a_role(directory):
    extra = {"confidence": "0.5", "min_freq": "500", "max_freq": "900", "prediction": "b"}
    calls = [Call(directory / "rec.wav", 1, 2, "a", extra=extra)]
    save_calls(calls, directory / "extras.csv")
    assert load_calls(directory / "extras.csv") == calls


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Datei,von,bis,Art", "rec.wav,1,4,Eule"),
        ("file,start,end,Art,Wert", "rec.wav,1,4,Eule,0.75"),
        ("file,start,end,Art,score", "rec.wav,1,4,Eule,0.75"),
        ("file,start,end,label,cnn_score,svm_score", "rec.wav,1,4,a,0.75,0.5"),
        ("file,start,end,label,min_freq,max_freq", "rec.wav,1,4,a,1.5,3.5"),
        ("file,start_sample,end_sample,label", "rec.wav,8000,16000,a"),
        ("filename,timestamp_s,label,logit", "rec.wav,1.0,a,1.5"),
        ("Date,Time,Sci_Name,Com_Name,Confidence", "2025-03-01,06:00:00,T alba,Barn Owl,0.75"),
        ("start,end,species", "2025-03-01 06:00:00,2025-03-01 06:00:03,Barn Owl"),
        ("UID,UTC,startSample,duration,lowFreq,highFreq", "1,2025-03-01 06:00:00,80,0.5,500,900"),
    ],
)
def test_load_calls_lists_the_columns_of_a_table_that_it_cannot_read(load_lines, header, row):
    with pytest.raises(TableError, match=r"--columns \w+=.*columns=\{") as error:
        load_lines(header, row)
    assert ", ".join(map(repr, header.split(","))) in str(error.value)


@pytest.mark.parametrize(
    ("header", "row", "role"),
    [("start,end,Art", "1,4,Eule", "label"), ("start,end,label,Wert", "1,4,a,0.75", "score")],
)
def test_load_calls_warns_of_a_column_that_may_be_unread(load_lines, header, row, role):
    with pytest.warns(VocalrsWarning, match=f"--columns {role}={header.split(',')[-1]}"):
        load_lines(header, row)
    assert len(load_lines(header, row, columns={role: None})) == 1


def test_load_calls_maps_every_role(load_lines):
    mapping = {"file": "Datei", "onset": "von (ms)", "offset_ms": "bis", "label": "Art"}
    mapping |= {"score": "Wert", "low_khz": "unten", "high_hz": "oben kHz"}
    lines = "Datei;von (ms);bis;Art;Wert;unten;oben kHz", "rec;1000;4000;Barn Owl;0,75;0,5;0,9"
    calls = load_lines("Liste", *lines, name="liste.csv", columns=mapping)
    assert (summarise_calls(calls), calls[0].band, calls[0].file.name) == (
        [OWL],
        (500, 900),
        "rec.wav",
    )


def test_load_calls_maps_the_columns_of_a_workbook(directory):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Rufe")
    for row in (["von", "bis"], [1, 4]):
        sheet.append(row)
    book.save(directory / "rec.xlsx")
    calls = load_calls(directory / "rec.xlsx", columns={"onset": "von", "offset": "bis"})
    assert summarise_calls(calls) == [(1, 4, None, None, "marked")]


def test_load_calls_takes_one_duration_for_all_rows(load_lines):
    lines = "filename, timestamp_s, label, logit", f"rec.wav,1.00,Barn Owl,{LOGIT}"
    assert summarise_calls(load_lines(*lines, columns={"duration": 3})) == [OWL]


def test_load_calls_reads_entire_recordings_if_onset_is_mapped_to_none(load_lines):
    lines = "file,species,prob,temperature,duration", "rec.wav,Barn Owl,0.75,12.5,6"
    calls = load_lines(*lines, columns={"onset": None})
    assert summarise_calls(calls) == [(0, 6, "Barn Owl", 0.75, "predicted")]


def test_load_calls_marks_calls_if_score_is_mapped_to_none(load_lines):
    (call,) = load_lines("start,end,label,certainty", "1,4,a,0.5", columns={"score": None})
    assert (call.status, call.extra) == ("marked", {"certainty": "0.5"})


@pytest.mark.parametrize(
    ("mapping", "error", "message"),
    [
        ({"onsett": "start"}, OptionError, "did you mean 'onset'"),
        ("onset=start", OptionError, "must be a dict"),
        ({"onset": 3}, OptionError, "must be a column's name"),
        ({"label": "Art"}, TableError, "'Art', but the columns are 'start', 'end'"),
        ({"onset": "first_sample"}, TableError, "convert it to seconds"),
    ],
)
def test_load_calls_rejects_an_invalid_mapping(load_lines, mapping, error, message):
    with pytest.raises(error, match=message):
        load_lines("start,end,first_sample", "1,4,8000", columns=mapping)


def test_columns_flag_maps_columns(bird, cli, tmp_path):
    (tmp_path / "bird.csv").write_text("von,bis,Art\n0.1,0.3,Fink")
    flags = "--columns", "onset=von", "--columns", "offset=bis", "--columns", "label=Art"
    (row,) = csv.DictReader(cli("measure", "bird.csv", *flags).stdout.splitlines())
    assert (row["onset_s"], row["offset_s"], row["label"]) == ("0.1", "0.3", "Fink")


def test_columns_flag_rejects_a_value_without_a_role(cli):
    assert "ROLE=NAME" in cli("measure", "bird.csv", "--columns", "von", status=2).stderr


@pytest.mark.parametrize(
    ("manual_id", "expected"),
    [
        ("Noise", []),
        ("NoID", [(None, "marked")]),
        ('"PLEAUR,BARBAR"', [("PLEAUR", "marked"), ("BARBAR", "marked")]),
        ('"MYODAU, BARBAR"', [("MYODAU", "confirmed"), ("BARBAR", "marked")]),
        ("NA", [("MYODAU", "predicted")]),
    ],
)
def test_load_calls_interprets_kaleidoscopes_manual_id(load_lines, directory, manual_id, expected):
    with warnings.catch_warnings(action="ignore"):
        calls = load_lines(KALEIDOSCOPE, f".,NA,rec.wav,0,0,2,MYODAU,9,{manual_id}")
    assert [(call.label, call.status) for call in calls] == expected
    assert all(call.file == directory / "rec.wav" for call in calls)


@pytest.mark.parametrize(
    ("header", "endings", "expected_labels"),
    [
        (OUR_ID_CSV, ["A,9,5,0.5,B,C,"], ["A", "B", "C"]),
        (OUR_ID_CSV, ["A,9,5,0.5,B,,C"], ["C"]),
        (OUR_ID_CSV, ["A,9,5,0.5,,,", "B,9,4,0.4,,,"], ["A", "B"]),
        (OUR_ID_CSV, ['A,9,5,0.5,,,"A,B"', 'B,9,4,0.4,,,"A,B"'], ["A", "B"]),
        (f"{OUR_ID_CSV},MARGIN", ["A,9,5,0.5,B,C,,0.3"], ["A"]),
    ],
)
def test_load_calls_reads_each_species_of_an_id_csv(load_lines, header, endings, expected_labels):
    calls = load_lines(header, *(f".,,rec.wav,0,0,6,,,,,,,{ending}" for ending in endings))
    assert [call.label for call in calls] == expected_labels


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["0,3,-3.5,-2.25", "3,6,-4.5,-8.5"], []),
        (["0,3,0.125,0.25"], []),
        (["0,3,-3.5,", "3,6,-4.5,-8.5"], []),
        (["0,4,0.125,0.25", "4,6,0.25,0.125"], []),
        (["1,4,0.75,0.25"], [OWL]),
        ([f"1,4,{LOGIT},{LOGIT}"], [OWL, (1, 4, "other species", 0.75, "predicted")]),
        (["1,4,1,0"], [(1, 4, "Barn Owl", None, "marked")]),
    ],
)
def test_load_calls_gives_only_the_positive_classes_of_clips(load_lines, rows, expected):
    header = "file,start_time,end_time,Barn Owl,other species"
    with warnings.catch_warnings(action="ignore"):
        calls = load_lines(header, *(f"rec.wav,{row}" for row in rows))
    assert summarise_calls(calls) == expected


def test_load_calls_takes_no_measurement_for_a_class(load_lines):
    calls = load_lines("file,start_time,end_time,level_db", "rec.wav,1,4,-20.5")
    assert summarise_calls(calls) == [(1, 4, None, None, "marked")]
