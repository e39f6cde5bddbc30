"""`write_report`, which decides whether its input is a survey or a labelled set."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from ..._base import checks
from ..._base.files import PathLike, check_output_is_not_input, write_text
from ..._base.options.declaring import document_options, resolve_options
from ...analysis.settings.recommending import Recommendation
from ...annotations import CallColumns, find_tables, is_table
from ...annotations.sources import CountInputs, list_count_inputs, resolve_sources
from ...annotations.summaries import find_summaries
from ...annotations.tables import has_manual_labels
from ...audio import get_start_time, read_recording_header
from ...batch.sampling import subsample_evenly
from ...calls import Call
from ...errors import AudioError, OptionError, VocalrsError, VocalrsWarning, warn
from ...models.loading import resolve_model
from ...models.model import Model
from ...workflows.effort import get_effort_path
from ...workflows.studies.config import ActivityConfig
from ...workflows.studies.counting import select_counted_rows
from ...workflows.studies.survey_input import SurveyInput, load_survey_input
from ...workflows.studies.tally import count_activity
from ...workflows.surveys.annotating import annotate_many
from ...workflows.surveys.detecting import survey
from ...workflows.surveys.summary import Survey
from .config import ReportConfig, ReportOptions
from .report_data import compute_report_data


@document_options
def write_report(
    path: PathLike, calls: CountInputs, **options: Unpack[ReportOptions]
) -> Recommendation | None:
    """Write one HTML file that opens offline, and return the settings that it shows.

    A labelled set gets settings, pictures and sound for each class, measures, syntax and a methods
    paragraph. A survey gets effort, activity, species and the calls to check, and its settings come
    from a sample of its calls. They are `None` if none of those can be read. The page names
    recordings and sites, but never gives their paths.

    Args:
        path: The page, whose name ends in `.html`.
        calls: Calls, what `survey` returns, and paths of recordings, tables or directories. Dated
            recordings are surveyed first.

    >>> import vocalrs
    >>> vocalrs.write_report("example.html", vocalrs.examples.finch_calls(0)[:3]).n_calls
    3
    """
    validated = resolve_options(ReportOptions, options)
    validated["output"] = checks.check_path("the first argument", path)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        check_output_is_not_input(
            path, [x for x in list_count_inputs(calls) if isinstance(x, Path)]
        )
        raise OptionError("the report is a web page; give its path first, ending in .html")
    model = (
        resolve_model("model", validated["model"], Model, validated.get("embedder"))
        if "model" in validated
        else None
    )
    config = ReportConfig.from_options(validated)
    survey_input, sources = _load_input(calls, model, config)

    # These modules import matplotlib, which is slow to load.
    from . import pages
    from .survey import SurveySections

    if survey_input is None:
        report = compute_report_data(sources, model, config)
        write_text(path, pages.render_labelled_report(report, config.title))
        return report.settings
    counts = count_activity(survey_input, config.activity)
    for note in counts.notes:
        warn(note)
    if not counts.segments.site_names:
        raise OptionError("no recording could be counted; check recordings (--recordings)")
    survey_sections, sample_report = SurveySections(counts), None
    # Every survey has calls that are too faint to estimate, and the page reports their number.
    with suppress(VocalrsError), warnings.catch_warnings(action="ignore", category=VocalrsWarning):
        sample_report = compute_report_data(survey_sections.sample_calls(), model, config)
    write_text(path, pages.render_survey_report(survey_sections, sample_report, config.title))
    return sample_report.settings if sample_report else None


def _load_input(
    calls: CountInputs, model: Model | None, config: ReportConfig
) -> tuple[SurveyInput | None, list[Path | Call]]:
    """Return (input, []) for a survey, or (None, recordings and calls) for a labelled set."""
    items = list_count_inputs(calls)
    is_survey = config.has_survey_option
    is_survey |= isinstance(calls, Survey) or any(isinstance(x, Mapping) for x in items[:1])
    directories = [x for x in items if isinstance(x, Path) and x.is_dir()]
    has_calls = all(not isinstance(x, Path) or is_table(x) for x in items)
    if has_calls or (len(directories) == len(items) and all(map(_has_predictions, directories))):
        survey_input = load_survey_input(calls, items, config.activity)
        columns, tables = survey_input.columns, survey_input.tables
        is_survey |= not columns and any(
            get_effort_path(table).exists() or find_summaries(table.parent) for table in tables
        )
        if is_survey or _is_survey(columns) or (not columns and survey_input.effort):
            return survey_input, []
        if has_calls:
            for note in survey_input.notes:
                warn(note)
            is_reviewed = any(isinstance(x, Path) for x in items) and bool(survey_input.notes)
            sources = list(
                columns.to_calls() if is_reviewed else resolve_sources(items, config.source, True)
            )
            return None, _filter_calls(sources, config.min_score)

    sources = resolve_sources(items, config.source, True)
    if not (files := [x for x in sources if isinstance(x, Path)]):
        marked_calls = [x for x in sources if isinstance(x, Call)]
        if is_survey or _is_survey(CallColumns.from_calls(marked_calls)):
            return load_survey_input(calls, items, config.activity), []
        if _are_dated([x.file for x in marked_calls if x.label in x.file.parts[:-1]]):
            warn(
                "each folder was taken for a class of call. If the folders are sites, run detect on"
                " them, and give its table to report"
            )
    elif len(files) == len(sources) and _are_dated(files):
        search_options: dict[str, Any] = {
            "channel": config.audio.channel,
            "time_expansion": config.audio.time_expansion,
            "jobs": config.jobs,
            "progress": config.progress,
            "deployments": config.deployments,
            "on_error": _warn_about_error,
        }
        results: CountInputs
        if model and model._can_annotate:
            results = annotate_many(model, items, **search_options)
        else:
            results = survey(items, model=model, band=config.band, **search_options)
        return load_survey_input(results, list_count_inputs(results), ActivityConfig()), []
    return None, _filter_calls(sources, config.min_score)


def _has_predictions(directory: Path) -> bool:
    """Whether `directory` has tables of predictions and none of labels, as BirdNET writes."""
    tables = find_tables(directory)
    return bool(tables) and not any(map(has_manual_labels, subsample_evenly(tables, 20)))


def _filter_calls(sources: list[Path | Call], min_score: float | None) -> list[Path | Call]:
    """Keep the recordings, and the calls that an activity count at `min_score` would include."""
    columns, notes = (
        CallColumns.from_calls([x for x in sources if isinstance(x, Call)]),
        list[str](),
    )
    # Mask the labels: a survey omits "noise", but in a labelled set it may be a class.
    codes, labels = columns.encode_by(lambda call: call.label and "labelled")
    is_kept = iter(select_counted_rows(columns, codes, labels, min_score, notes))
    for note in notes:
        warn(note)
    return [source for source in sources if isinstance(source, Path) or next(is_kept)]


def _warn_about_error(error: VocalrsError) -> None:
    warn(str(error))


def _is_survey(columns: CallColumns) -> bool:
    """Whether a program found most of the calls, in recordings that were dated or surveyed."""
    if 2 * columns.compute_mask(lambda call: call.status == "marked").sum() >= len(columns):
        return False
    files = list({call.file for call in columns.patterns})
    return (len(files) > 1 and "pass" in columns.extra) or _are_dated(files)


def _are_dated(files: Sequence[Path]) -> bool:
    """Whether there are several `files`, and most of a sample of them have a start time."""

    def is_dated(file: Path) -> bool:
        try:
            return bool(
                get_start_time({}, file.stem)
                or get_start_time(read_recording_header(file).fields, "")
            )
        except AudioError:
            return False

    sample_files = subsample_evenly(sorted(files), 20)
    return len(files) > 1 and 2 * sum(map(is_dated, sample_files)) > len(sample_files)
