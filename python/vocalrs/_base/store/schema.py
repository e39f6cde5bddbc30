"""The registry of the tagged parts that make up a model file.

A released tag keeps its keys and their meaning. New behaviour needs a new tag, or a new file
version with a migration.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from .. import checks

SCHEMA: dict[str, tuple[type, dict[str, checks.Check]]] = {}
_TAGS: dict[type, str] = {}


def part[Class: type](tag: str, /, **keys: checks.Check) -> Callable[[Class], Class]:
    """Register a dataclass as the part `tag`, with a stored key and a check for each field.

    Keys map to fields by order, not by name: the first key stores the first field, and so on.
    Renaming the class or a field therefore changes no file, but reordering fields does. Fields
    after the last key are not stored.

    Raises:
        TypeError: At registration, if the dataclass has fewer fields than there are keys.
    """

    def register(part_type: Class) -> Class:
        if (field_count := len(fields(part_type))) < len(keys):
            raise TypeError(
                f"part {tag!r} needs a field for each key, but has {len(keys)} keys and"
                f" {part_type.__name__} has {field_count} fields"
            )
        SCHEMA[tag], _TAGS[part_type] = (part_type, keys), tag
        return part_type

    return register


def to_document(value: Any) -> dict[str, Any]:
    """Return the tag and stored keys of one part. The caller encodes any nested parts."""
    tag = _TAGS[type(value)]
    pairs = zip(SCHEMA[tag][1], fields(value), strict=False)
    return {"type": tag} | {key: getattr(value, field.name) for key, field in pairs}


def from_document(value: dict[str, Any]) -> Any:
    """Validate a document and construct its part, recursively. An untagged dict stays a dict."""
    values = {key: from_document(x) if type(x) is dict else x for key, x in value.items()}
    if "type" not in values:
        return values
    if values["type"] not in SCHEMA:
        raise ValueError(f"its part {values['type']!r} is unknown, and may need a newer vocalrs")
    part_type, keys = SCHEMA[values["type"]]
    return part_type(*(check(key, values[key]) for key, check in keys.items()))
