"""The vectorised reader of large tables must agree with the row-by-row reader."""

import csv
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from vocalrs._base.options.configs import SourceConfig
from vocalrs.annotations import CallColumns, read_calls_and_tables, tables

HEADER = [
    "file",
    "onset_s",
    "offset_s",
    "label",
    "low_hz",
    "high_hz",
    "score",
    "label_score",
    "status",
    "channel",
    "remark",
]
IRREGULAR_CELLS = {
    0: ["gone.wav", " a.wav", "", "sub\\b.wav"],
    1: ["", "-1", "9.99", "1,5", "0:01", "NA", "1e0"],
    2: ["", "10.0004", "11", "0", "inf"],
    3: ["", "'=x", 'say "a", b', "é ", "two\nlines"],
    4: ["", "0", "900"],
    5: ["", "500", "0"],
    6: ["", "0.5"],
    7: ["", "1.5", "0"],
    8: ["", "Rejected", "marked", "maybe"],
    9: ["0", "1", "-1", "0.5"],
    10: ["# x", "12"],
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    for name in ("a.wav", "sub/b.wav"):
        vocalrs.Audio(np.full(10_000, 0.1), 1000).save(directory / name)
    return directory


def write_table(directory, changes):
    rows = [
        [
            ("a.wav", "sub/b.wav")[i % 2],
            i / 50,
            i / 50 + 0.1,
            "xyz"[i % 3],
            100,
            300 + i,
            20 + i,
            0.5,
            "predicted",
            "",
            "",
        ]
        for i in range(300)
    ]
    for row, (column, cell) in changes:
        rows[row][column] = cell
    with (path := directory / "calls.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER, *rows])
    return path


def load_or_get_error(path):
    with warnings.catch_warnings(record=True, action="always") as notes:
        try:
            return vocalrs.load_calls(path), [str(note.message) for note in notes]
        except vocalrs.TableError as error:
            return str(error)


def test_read_large_csv_handles_a_regular_table(directory):
    assert isinstance(
        read_calls_and_tables(write_table(directory, []), SourceConfig()).tables[0].call_data,
        CallColumns,
    )


@given(
    st.lists(
        st.tuples(
            st.integers(0, 299),
            st.sampled_from([(i, x) for i in IRREGULAR_CELLS for x in IRREGULAR_CELLS[i]]),
        ),
        max_size=3,
    )
)
@pytest.mark.slow
def test_read_large_csv_agrees_with_the_row_reader_on_irregular_cells(directory, changes):
    bulk_result = load_or_get_error(path := write_table(directory, changes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_MIN_BULK_BYTES", 10**9)
        assert bulk_result == load_or_get_error(path)
