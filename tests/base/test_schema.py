"""The registry of model parts."""

from dataclasses import dataclass

import pytest

from vocalrs._base.store import schema


def accept_any(_name, value):
    return value


@dataclass
class Interval:
    start: int
    end: int = 0


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(schema, "SCHEMA", {})
    monkeypatch.setattr(schema, "_TAGS", {})


def test_part_maps_keys_to_fields_by_order():
    schema.part("interval", end=accept_any, start=accept_any)(Interval)
    document = schema.to_document(Interval(1, 2))
    assert document == {"type": "interval", "end": 1, "start": 2}
    assert schema.from_document(document) == Interval(1, 2)


def test_part_omits_fields_after_the_last_key():
    schema.part("interval", start=accept_any)(Interval)
    assert schema.to_document(Interval(1, 2)) == {"type": "interval", "start": 1}


def test_part_rejects_more_keys_than_fields():
    with pytest.raises(TypeError, match="3 keys and Interval has 2 fields"):
        schema.part("interval", a=accept_any, b=accept_any, c=accept_any)(Interval)
