"""`survey`: the detected calls of many recordings, as one table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Unpack

from ... import batch
from ..._base import store
from ..._base.files import PathLike
from ..._base.options.common import RowsOutput, make_unchecked_type
from ..._base.options.configs import DetectionConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ...annotations.call_columns import PASS_EXTRAS
from ...annotations.sources import Sources, resolve_recordings
from ...annotations.sources.resolving import list_sources
from ...audio import Stream
from ...calls import Call
from ...detection import CallDetector, Detection, Detections
from ...detection.coverage import Band
from ...detection.detector import DetectOptions, UntrainedDetector
from ...errors import OptionError, VocalrsError
from ...extraction.embedding.pretrained import EmbedderOption
from ...models.detector.trained import Detector
from ...models.loading import resolve_model
from ...models.model import Model
from .driver import search_recordings
from .outputs import SurveyOutputs
from .plan import SurveyConfig, SurveyOutputOptions, plan_survey
from .summary import SUMMARY_COLUMNS, Survey

_MEASURES = ("low_hz", "high_hz", "peak_hz", "score", "label_score", "channel", "time_expansion")
_COLUMNS = batch.build_table_header((*_MEASURES, *PASS_EXTRAS, "detection_score"))
_COLUMN_BY_FIELD = {"onset": "onset_s", "offset": "offset_s", "pass_number": "pass"}
_FIELDS = tuple(_COLUMN_BY_FIELD.get(name, name) for name in Detection._fields)
_PROVENANCE_OPTIONS = ("band", "channel", "time_expansion", "threshold", "min_detection_score")


class SurveyOptions(RowsOutput, SurveyOutputOptions, DetectOptions, EmbedderOption, total=False):
    model: Annotated[
        Model | PathLike | None,
        make_unchecked_type(Path),
        Option("A model from train, to label the calls"),
    ]
    detector: Annotated[
        Detector | PathLike | None,
        make_unchecked_type(Path),
        Option("A detector from train_detector, to find the calls", unset="as detect does"),
    ]


@dataclass(frozen=True, kw_only=True)
class DetectionSurveyConfig(SurveyConfig, DetectionConfig):
    model: Model | PathLike | None = None
    detector: Detector | PathLike | None = None
    embedder: Any = None


@dataclass(frozen=True)
class LabellingFinder(CallDetector):
    """A detector, whose calls a model then labels."""

    detector: CallDetector
    model: Model

    @property
    def searches_all_channels(self) -> bool:
        return self.detector.searches_all_channels

    @property
    def target_labels(self) -> tuple[str, ...]:
        return self.model.labels

    def check_recording(self, stream: Stream) -> str | None:
        return self.model.check_recording(stream)

    def _find_detectable_labels(self, stream: Stream, band: Band) -> tuple[str, ...] | None:
        return self.model._find_detectable_labels(stream, band)

    def detect_calls(self, stream: Stream, threads: int) -> Detections:
        calls, band = self.detector.detect_calls(stream, threads)
        return Detections(self.model.labelled(stream, calls, threads), band)


@document_options
def survey(recordings: Sources, **options: Unpack[SurveyOptions]) -> Survey:
    """Detect the calls in folders and files, and return a row for each, in seconds, Hz and dB.

    A recording that fails has one row, with the cause under `error`. With `output`, a rerun after a
    kill does only the recordings that are left.

    Args:
        recordings: Paths of recordings or folders, or Calls for segments of them.

    >>> import vocalrs
    >>> vocalrs.examples.bat_pass().save("example-night/pass.wav")
    >>> len(vocalrs.survey("example-night", band=(35_000, 95_000), summary="example-files.csv"))
    10
    """
    row_iterator, outputs = _start_survey(recordings, _build_config(options))
    rows = list(row_iterator)
    summary = batch.Table(outputs.summary_rows, SUMMARY_COLUMNS)
    return Survey(rows, _COLUMNS, summary, outputs.effort)


@document_options
def survey_rows(recordings: Sources, **options: Unpack[SurveyOptions]) -> Iterator[batch.Row]:
    """As `survey`, but yields the rows as each recording is done, and keeps none.

    Args:
        recordings: Paths of recordings or folders, or Calls for segments of them.

    >>> import vocalrs
    >>> vocalrs.examples.bat_pass().save("example-night/pass.wav")
    >>> sum(not row["error"] for row in vocalrs.survey_rows("example-night"))
    10
    """
    return _start_survey(recordings, _build_config(options))[0]


def _build_config(options: SurveyOptions) -> DetectionSurveyConfig:
    return DetectionSurveyConfig.from_options(resolve_options(SurveyOptions, options))


def _start_survey(
    recordings: Sources, config: DetectionSurveyConfig
) -> tuple[Iterator[batch.Row], SurveyOutputs]:
    job = batch.Job(config)
    finder, provenance = _build_finder(config)
    inputs = list_sources(recordings)
    plan = plan_survey(inputs, resolve_recordings(inputs, config), config)
    outputs = SurveyOutputs(plan, finder.target_labels, provenance)

    def generate_outcomes() -> Iterator[batch.Outcome]:
        for span, calls in search_recordings(job, finder, outputs):
            if isinstance(calls, VocalrsError):
                yield span.file, calls
                continue
            yield span.file, (_build_row(call, span) for call in calls)

    outcomes = generate_outcomes()
    rows = batch.stream_rows(
        job, outcomes, _COLUMNS, provenance, plan.source_id, outputs.write_effort
    )
    return rows, outputs


def _build_row(call: Detection, span: Call) -> batch.Row:
    row = dict(zip(_FIELDS, call, strict=True), time_expansion=span.time_expansion)
    return row if call.channel is not None else row | {"channel": span.channel}


def _build_finder(config: DetectionSurveyConfig) -> tuple[CallDetector, dict[str, Any]]:
    """The finder, and the options that each row of the table states."""
    values = {name: getattr(config, name) for name in _PROVENANCE_OPTIONS}
    provenance = {name: value for name, value in values.items() if value is not None}
    # The detector is sent to workers, so it must not hold `config.scheduler`.
    detection_config = DetectionConfig.from_options(vars(config))
    finder: CallDetector = (
        UntrainedDetector(detection_config)
        if config.detector is None
        else _load_detector(config, provenance)
    )
    if config.model is None:
        if config.embedder is not None:
            raise OptionError("embedder is for a model that was trained with it; give model too")
        return finder, provenance
    model = resolve_model("model", config.model, Model, config.embedder)
    return LabellingFinder(finder, model), provenance | {"model": store.compute_fingerprint(model)}


def _load_detector(config: DetectionSurveyConfig, provenance: dict[str, Any]) -> Detector:
    """Adds the detector's fingerprint to `provenance`."""
    if config.band or config.min_detection_score is not None:
        raise OptionError(
            "a trained detector has its own band and threshold; leave band, settings and"
            " min_detection_score out"
        )
    detector = resolve_model("detector", config.detector, Detector)
    provenance["detector"] = store.compute_fingerprint(detector)
    return detector.adjusted({"threshold": config.threshold})
