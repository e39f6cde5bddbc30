"""Tables that 0.5.0 wrote, whose recordings were under /data/survey."""

import csv
from pathlib import Path

import pytest

from vocalrs import load_calls

pytestmark = pytest.mark.filterwarnings("error::vocalrs.VocalrsWarning")

TABLES = Path(__file__).parents[1] / "fixtures" / "tables-0.5.0"
FIELDS = {"onset_s": "onset", "offset_s": "offset"} | {
    name: name for name in ("low_hz", "high_hz", "peak_hz", "score", "label_score")
}
BOOKKEEPING = {"group", "channel", "time_expansion", "label_check", "error", "version", "options"}


@pytest.mark.parametrize(
    ("name", "row_count"),
    [
        ("detect.csv", 20),
        ("detect-model.csv", 20),
        ("passes.csv", 2),
        ("annotate.csv", 12),
        ("search.csv", 12),
        ("search.reviewed.csv", 12),
    ],
)
def test_load_calls_reads_every_cell_of_a_stored_table(name, row_count):
    rows = list(csv.DictReader((TABLES / name).read_text().splitlines()))
    assert len(rows) == row_count
    for call, row in zip(load_calls(TABLES / name), rows, strict=True):
        assert call.file.name == Path(row.pop("file")).name
        assert (call.label or "", call.status) == (row.pop("label"), row.pop("status"))
        for column, field in FIELDS.items():
            assert getattr(call, field) == (float(cell) if (cell := row.pop(column, "")) else None)
        extra_names = [x for x in row if x not in BOOKKEEPING and not x.startswith("vocalrs ")]
        assert call.extra == {x: row[x] for x in extra_names}


def test_load_calls_reads_the_decisions_of_a_stored_review():
    calls = load_calls(TABLES / "search.reviewed.csv")
    assert [x.status for x in calls[1:5]] == ["confirmed", "rejected", "marked", "predicted"]
    assert (calls[3].label, calls[3].extra["first_label"]) == ("frog", "warbler")


def test_load_calls_reads_a_stored_raven_table_as_its_csv():
    def get_values(call):
        return call.file, call.label, call.status, *(getattr(call, x) for x in FIELDS.values())

    calls = load_calls(TABLES / "20240531_220000.vocalrs.selections.txt")
    expected = load_calls(TABLES / "detect-model.csv")
    assert list(map(get_values, calls)) == list(map(get_values, expected))


def test_load_calls_reads_both_species_of_a_stored_id_csv():
    assert [(x.label, x.offset, x.status) for x in load_calls(TABLES / "id.csv")] == [
        ("common pipistrelle", 4, "predicted"),
        ("serotine", 4, "predicted"),
    ]
