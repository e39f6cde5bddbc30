"""The results that stored models must reproduce."""

import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def assert_results_match(actual, expected):
    assert actual.keys() == expected.keys()
    for job, rows in expected.items():
        assert [expected_row[0] for expected_row in actual[job]] == [
            expected_row[0] for expected_row in rows
        ]
        for actual_row, expected_row in zip(actual[job], rows, strict=True):
            assert actual_row[1:3] == pytest.approx(expected_row[1:3], abs=1e-6)
            # Instruction sets round differently.
            assert actual_row[3] == pytest.approx(expected_row[3], rel=2e-3)


def load_recorded_results(path):
    return json.loads(path.with_name("results.json").read_text())[path.stem]
