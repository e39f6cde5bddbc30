"""Exporting settings and HTK files. Each export uses an unused path, and returns a message."""

from collections.abc import Mapping
from typing import Any

import vocalrs

from ...audio import get_sample_rate
from ...htk.starter import write_starter_files
from .table import CallTable


def compute_export_settings(
    table: CallTable,
    estimate: vocalrs.Estimate | None,
    options: Mapping[str, Any],
    uses_all_calls: bool,
) -> vocalrs.Settings:
    """Recommend settings for the table if `uses_all_calls`, or else take those of `estimate`."""
    if uses_all_calls and table.calls:
        return vocalrs.recommend(table.calls, progress=False, **options)
    if estimate is None:
        raise vocalrs.OptionError("there is no estimate to export; select a call first")
    return estimate.settings


def export_settings(table: CallTable, settings: vocalrs.Settings) -> str:
    path = table.root_directory.find_unused_path(table.get_output_path("settings"), ".toml")
    settings.save(path)
    return f"Wrote {path}: {vocalrs.Settings.__str__(settings)}"


def export_htk(table: CallTable, settings: vocalrs.Settings, recording: vocalrs.Call | None) -> str:
    path = table.root_directory.find_unused_path(table.get_output_path("htk-project"), "")
    if any(call.label for call in table.calls) or recording is None:
        project = vocalrs.write_htk(path, table.calls, settings=settings, progress=False)
        return f"Wrote {path}: {'; '.join(str(project).splitlines())}"
    write_starter_files(path, settings, get_sample_rate(recording), False)
    return f"Wrote {path}, with only a config and a prototype: a project needs labelled calls"
