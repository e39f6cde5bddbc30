"""What a survey writes besides its table of calls."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ... import batch
from ..._base.options.configs import BatchConfig
from ..._core import __version__
from ...annotations.call_columns import PASS_EXTRAS
from ...annotations.saving import TableDirectory
from ...calls import Call, group_by_file
from ...detection import Detection
from ...detection.passes import NOISE, UNKNOWN
from ...errors import OptionError, TableError, VocalrsError, warn
from ..effort import (
    Effort,
    RecordingEffort,
    SearchRecord,
    assign_sites_and_times,
    get_effort_path,
    infer_sites,
    read_effort,
    write_effort,
)
from ..effort.clocks import add_seconds
from ..effort.records import NO_LABEL, format_file_list
from .copying import RecordingCopier, check_copy_labels
from .kaleidoscope import ID_COLUMNS, build_id_rows
from .plan import SurveyPlan
from .summary import PASS_COLUMNS, SUMMARY_COLUMNS, build_pass_rows, list_species, summarise_calls

# Not Raven's own ending, so that a table of the user's beside a recording is safe.
RAVEN_ENDING = ".vocalrs.selections.txt"


class SpanResult(NamedTuple):
    """`values` is what `_search_span` returned, without the calls."""

    span: Call
    calls: list[Detection]
    values: dict[str, Any]


class SurveyOutputs:
    """Collects each recording's results. `provenance` has the options that the tables state.

    `summary_rows` and `effort` are complete after `write_tables`.
    """

    def __init__(
        self,
        plan: SurveyPlan,
        model_labels: Sequence[str],
        provenance: Mapping[str, Any],
    ) -> None:
        self.plan, self.effort = plan, Effort([])
        self.summary_rows: list[batch.Row] = []
        self._provenance, config = provenance, plan.config
        self._model_labels = tuple(model_labels)
        self._recordings: list[RecordingEffort] = []
        self._passes: dict[Path, list[batch.Row]] = {}
        self._species: list[tuple[batch.Row, Sequence[str]]] = []
        self._raven_tables, self._copier = None, None
        files = dict.fromkeys(span.file for span in plan.spans)
        if config.raven is not None:
            if label := next((x for x in model_labels if {*x} & {*"\t\r\n"}), None):
                raise OptionError(f"a Raven table cannot hold the tab or line break in {label!r}")
            self._raven_tables = TableDirectory(Path(config.raven), files, RAVEN_ENDING)
        if config.copy_to is not None:
            check_copy_labels(model_labels)
            self._copier = RecordingCopier(Path(config.copy_to), files)

    def add_recording(
        self, file: Path, results: Sequence[SpanResult], error: VocalrsError | None
    ) -> None:
        self._recordings.append(_build_effort(file, results, self._model_labels))
        row: batch.Row = dict.fromkeys(SUMMARY_COLUMNS) | {
            "file": str(file),
            "model_labels": list(self._model_labels) or None,
            "error": error and str(error),
            "version": __version__,
            "options": self._provenance,
        }
        self.summary_rows.append(row)
        if not results:
            return
        first_span, values = results[0].span, results[-1].values
        calls = [call for result in results for call in result.calls]
        row |= summarise_calls(calls) | {
            name: values[name] for name in ("timestamp", "channel", "note")
        }
        row["duration_s"] = round(sum(result.values["duration_s"] for result in results), 6)
        row["band_low_hz"], row["band_high_hz"] = values["band_hz"]
        species = list_species(calls) or [UNKNOWN if calls else NOISE]
        self._species.append((row, species))
        if self._raven_tables:
            raven_calls = [_to_call_with_pass(call, x.span) for x in results for call in x.calls]
            self._raven_tables.write_tables({file: raven_calls})
        if self.plan.config.passes:
            expansion = {"time_expansion": first_span.time_expansion}
            self._passes[file] = [pass_row | expansion for pass_row in build_pass_rows(calls)]
        if self._copier:
            self._copier.copy_recording(first_span, species)

    def write_tables(self) -> None:
        located = self._locate_recordings()
        start_times = {x.file: x.start_time or x.timestamp for x in located.values()}
        for row in self.summary_rows:
            row["site"] = located[os.path.normpath(row["file"])].site
        source_id = self.plan.source_id
        if path := self.plan.config.summary:
            batch.save_table(batch.Table(self.summary_rows, SUMMARY_COLUMNS), path, source_id)
        if path := self.plan.config.passes:
            for file, rows in self._passes.items():
                recording = located[os.path.normpath(file)]
                start_time = start_times[recording.file]
                for row in rows:
                    time = start_time and add_seconds(start_time, row["onset_s"]).isoformat()
                    row |= {"site": recording.site, "clock_time": time}
            job = batch.Job(BatchConfig(output=path))
            deque(
                batch.stream_rows(
                    job, self._passes.items(), PASS_COLUMNS, self._provenance, source_id
                ),
                0,
            )
        if path := self.plan.config.id_csv:
            id_rows = build_id_rows(self._species, start_times, Path(path).parent)
            batch.save_table(batch.Table(id_rows, ID_COLUMNS), path, source_id)
        files_by_note = defaultdict(list)
        for row in self.summary_rows:
            files_by_note[row["note"]].append(row["file"])
        for note, files in files_by_note.items():
            if note:
                warn(f"{note}. That concerns:{format_file_list(files)}")

    def _locate_recordings(self) -> dict[str, RecordingEffort]:
        """Sets `effort`. A problem with sites or clocks must not lose the survey's results."""
        directories = [path for path in self.plan.named_paths if path.is_dir()]
        recordings, deployments = infer_sites(self._recordings, directories), self.plan.deployments
        located = {recording.file: recording for recording in recordings}
        try:
            located |= {
                x.file: x for x in assign_sites_and_times(recordings, deployments, None, [])
            }
        except TableError as error:
            warn(f"the deployments table was not applied: {error}")
        recordings = [
            x if (site := located[x.file].site) == x.site else replace(x, summary_site=site)
            for x in recordings
        ]
        self.effort = Effort(recordings, deployments)
        return located

    def update_best_scores(self, calls: Sequence[Call]) -> None:
        """For a table that has only these of the calls that were found."""
        scores = {
            os.path.normpath(x): _find_best_scores(y) for x, y in group_by_file(calls).items()
        }
        recordings = [replace(x, best_scores=scores.get(x.file)) for x in self.effort.recordings]
        self.effort = replace(self.effort, recordings=recordings)

    def write_effort(self) -> None:
        """Call it once the table of calls is written. A directory of tables keeps earlier ones."""
        if (output := self.plan.config.output) is None:
            return
        path, effort, source_id = get_effort_path(output), self.effort, self.plan.source_id
        if Path(output).is_dir():
            source_id = ""
            if path.exists():
                earlier, files = read_effort(path).effort, {x.file for x in effort.recordings}
                recordings = [x for x in earlier.recordings if x.file not in files]
                deployments = effort.deployments or earlier.deployments
                effort = Effort([*recordings, *effort.recordings], deployments)
        write_effort(path, effort, self.plan.config.summary, source_id)


def _build_effort(
    file: Path, results: Sequence[SpanResult], model_labels: tuple[str, ...]
) -> RecordingEffort:
    if not results:
        return RecordingEffort(os.path.normpath(file))
    searches = []
    for _, _, values in results:
        onset_s, duration_s, labels = (
            values[name] for name in ("onset_s", "duration_s", "detectable_labels")
        )
        searches.append(
            SearchRecord(
                None if duration_s == values["recording_s"] else (onset_s, onset_s + duration_s),
                tuple(values["band_hz"]),
                model_labels,
                None if labels is None else tuple(labels),
            )
        )
    return RecordingEffort(
        os.path.normpath(file),
        values["timestamp"] and datetime.fromisoformat(values["timestamp"]),
        values["recording_s"],
        tuple(searches),
        values["site"],
        "metadata" if values["site"] else "directory",
        values["is_audiomoth"],
        _find_best_scores(call for result in results for call in result.calls),
        checksum=values["checksum"],
    )


def _find_best_scores(calls: Iterable[Call | Detection]) -> dict[str, float]:
    best_scores: dict[str, float] = {}
    for call in calls:
        label = call.label or NO_LABEL
        best_scores[label] = max(best_scores.get(label, 0), call.label_score or 0)
    return best_scores


def _to_call_with_pass(call: Detection, span: Call) -> Call:
    cells = zip(PASS_EXTRAS, (call.pass_number, call.pass_label, call.buzz), strict=True)
    return replace(call.to_call(span), extra={name: str(x or "") for name, x in cells})
