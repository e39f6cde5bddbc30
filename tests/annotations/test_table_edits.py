"""Our tables after a person edits their labels or headers, read by rows and in columns."""

import csv
import unicodedata
import warnings
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from vocalrs import Call, load_calls, save_calls
from vocalrs._base.options.configs import SourceConfig
from vocalrs.annotations import CallColumns, read_calls_and_tables, tables

pytestmark = pytest.mark.filterwarnings("ignore:.*was renamed")

STATUSES = ("confirmed", "rejected", "predicted", "predicted")


@pytest.fixture(params=[12, 400], ids=["rows", "columns"])
def hit_count(request):
    return request.param


def make_hits(directory, count, labels=("owl",), statuses=STATUSES):
    return [
        Call(directory / "night.wav", i, i + 0.5, labels[i % len(labels)], score=score,
             label_score=score, status=statuses[i % len(statuses)])
        for i in range(count)
        for score in [1 - (i + 1) / 1024]
    ]  # fmt: skip


def write_edited(path, calls, new_labels):
    """Saves `calls`, and types `new_labels`, a dict by row index, as a spreadsheet would."""
    save_calls(calls, path)
    delimiter = "," if path.suffix == ".csv" else "\t"
    header, *rows = csv.reader(path.read_text("utf-8").splitlines(), delimiter=delimiter)
    for i, label in new_labels.items():
        rows[i][header.index("label" if delimiter == "," else "Annotation")] = label
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    return path


def load_edited(directory, calls, new_labels, name="hits.csv"):
    (table,) = read_calls_and_tables(
        write_edited(directory / name, calls, new_labels), SourceConfig()
    ).tables
    assert isinstance(table.call_data, CallColumns) == (len(calls) > 100 and name.endswith(".csv"))
    return table.calls


def get_first_label(call):
    return call.extra.get("first_label"), call.extra.get("first_label_score")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hits.csv", "hits.selections.txt"])
def test_load_calls_keeps_the_first_label_of_a_relabelled_hit(tmp_path, hit_count, name):
    hits = make_hits(tmp_path, hit_count)
    calls = load_edited(tmp_path, hits, dict.fromkeys([0, 1, 2, 6], "frog"), name)
    assert [x.status for x in calls[:4]] == ["marked", "rejected", "marked", "predicted"]
    for i in (0, 1, 2, 6):
        assert (calls[i].label, calls[i].label_score) == ("frog", None)
        assert get_first_label(calls[i]) == ("owl", str(hits[i].label_score))
    assert replace(calls[3], extra={}, low_hz=None, high_hz=None) == hits[3]


def test_calibrate_counts_relabelled_hits_as_wrong(tmp_path, hit_count):
    hits = make_hits(tmp_path, hit_count, statuses=["confirmed"] * 4 + ["predicted"] * hit_count)
    table = write_edited(tmp_path / "hits.csv", hits, dict.fromkeys(range(4, 12), "frog"))
    curves = vocalrs.calibrate(table).curves
    assert {label: (x.checked, x.right) for label, x in curves.items()} == {"owl": (12, 4)}


@pytest.mark.parametrize("statuses", [STATUSES, ["predicted"]])
def test_load_calls_keeps_decisions_and_scores_of_a_renamed_label(tmp_path, hit_count, statuses):
    hits = make_hits(tmp_path, hit_count, statuses=statuses)
    with pytest.warns(vocalrs.VocalrsWarning, match="renamed to 'Tyto alba'"):
        calls = load_edited(tmp_path, hits, dict.fromkeys(range(hit_count), "Tyto alba"))
    assert calls == [replace(hit, label="Tyto alba") for hit in hits]


def test_load_calls_separates_corrections_from_a_rename(tmp_path, hit_count):
    hits = make_hits(tmp_path, hit_count)
    calls = load_edited(tmp_path, hits, dict.fromkeys(range(hit_count), "Tyto") | {2: "frog"})
    assert (calls[2].status, get_first_label(calls[2])) == ("marked", ("Tyto", str(hits[2].score)))
    assert [replace(x, extra={}) for x in calls[3:]] == [replace(x, label="Tyto") for x in hits[3:]]


def test_load_calls_renames_first_labels_and_pass_labels(tmp_path, hit_count):
    hits = [replace(x, extra={"pass_label": "owl"}) for x in make_hits(tmp_path, hit_count)]
    extra = {"pass_label": "owl", "first_label": "owl", "first_label_score": "0.5"}
    hits[0] = Call(hits[0].file, 0, 0.5, "frog", extra=extra)
    calls = load_edited(tmp_path, hits, dict.fromkeys(range(1, hit_count), "Tyto"))
    assert calls[0].extra == extra | {"pass_label": "Tyto", "first_label": "Tyto"}
    assert {call.extra["pass_label"] for call in calls} == {"Tyto"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        {"label": None, "score": 25.0, "label_score": None},
        {"label": "type 1", "label_score": None},
        {"label": "unknown"},
    ],
    ids=["detect", "discover", "unknown"],
)
def test_load_calls_marks_one_label_typed_over_unnamed_calls(tmp_path, hit_count, fields):
    hits = [replace(x, **fields) for x in make_hits(tmp_path, hit_count, statuses=["predicted"])]
    calls = load_edited(tmp_path, hits, dict.fromkeys(range(hit_count), "trill"))
    assert {(call.label, call.status) for call in calls} == {("trill", "marked")}


def test_load_calls_marks_hits_that_were_each_labelled_by_hand(tmp_path, hit_count):
    hits = make_hits(tmp_path, hit_count, statuses=["predicted"])
    calls = load_edited(tmp_path, hits, {i: "aab"[i % 3] for i in range(hit_count)})
    assert {call.status for call in calls} == {"marked"}


def test_load_calls_marks_hits_moved_to_another_of_the_models_labels(tmp_path):
    hits = make_hits(tmp_path, 6, ["owl", "frog"], ["predicted"])
    calls = load_edited(tmp_path, hits, dict.fromkeys([1, 3, 5], "owl"))
    assert [call.status for call in calls] == ["predicted", "marked"] * 3


@pytest.mark.parametrize(
    ("new_labels", "expected_status"),
    [({2: "Rana"}, "marked"), ({0: "Tyto", 1: "Tyto", 2: "Rana"}, "predicted")],
)
def test_load_calls_renames_a_single_hit_only_with_all_others(
    tmp_path, new_labels, expected_status
):
    hits = make_hits(tmp_path, 3, ["owl", "owl", "frog"], ["predicted"])
    assert load_edited(tmp_path, hits, new_labels)[2].status == expected_status


@pytest.mark.parametrize(("pass_count", "expected_status"), [(1, "marked"), (2, "predicted")])
def test_load_calls_takes_one_relabelled_pass_for_a_correction(
    tmp_path, hit_count, pass_count, expected_status
):
    hits = make_hits(tmp_path, hit_count, statuses=["predicted"])
    hits = [replace(hit, extra={"pass": "9"}) for hit in hits]
    for i in range(4):
        hits[i] = replace(hits[i], label="bat", extra={"pass": str(1 + i % pass_count)})
    calls = load_edited(tmp_path, hits, dict.fromkeys(range(4), "noctule"))
    assert {call.status for call in calls[:4]} == {expected_status}


@given(
    st.dictionaries(st.sampled_from(["owl", "frog", "bat"]), st.sampled_from(["owl", "x", "y"])),
    st.dictionaries(st.integers(0, 199), st.sampled_from(["owl", "frog", "x", ""]), max_size=40),
)
@pytest.mark.slow
def test_load_calls_reads_edits_identically_by_rows_and_in_columns(
    tmp_path_factory, renames, edits
):
    directory = tmp_path_factory.mktemp("edits")
    hits = make_hits(directory, 200, ["owl", "frog", "bat"])
    new_labels = {i: renames[x.label] for i, x in enumerate(hits) if x.label in renames} | edits
    calls = load_edited(directory, hits, new_labels)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(tables, "_MIN_BULK_BYTES", 10**9)
        assert load_calls(directory / "hits.csv") == calls


def test_load_calls_gives_one_label_for_both_unicode_forms(tmp_path, hit_count):
    composed, decomposed = (unicodedata.normalize(form, "Grünfink") for form in ("NFC", "NFD"))
    hits = make_hits(tmp_path, hit_count, [composed, decomposed], ["predicted"])
    calls = load_edited(tmp_path, hits, {0: decomposed, 1: composed})
    assert Counter((x.label, x.status) for x in calls) == {(composed, "predicted"): hit_count}


@pytest.mark.parametrize("respell", [str.upper, lambda name: name.replace("_", " ").title()])
@pytest.mark.slow
def test_load_calls_reads_our_headers_in_any_case(songs, model, tmp_path, respell):
    vocalrs.survey(songs[0].file, model=model, output=(table := tmp_path / "calls.csv"))
    expected = load_calls(table)
    header, rest = table.read_text().split("\n", 1)
    table.write_text(f"{respell(header)}\n{rest}")
    assert load_calls(table) == expected
    assert all(call.extra["pass_label"] for call in expected)
