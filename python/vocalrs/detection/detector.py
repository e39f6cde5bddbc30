"""`detect`: detecting calls with no training."""

from dataclasses import dataclass
from typing import Annotated, Unpack

from .._base import checks
from .._base.options.common import AudioOptions, BandOption, JobsOption, get_thread_count
from .._base.options.configs import AudioConfig, DetectionConfig
from .._base.options.declaring import Option, OptionType, document_options, resolve_options
from ..audio import Source, Stream
from ..calls import Call
from ..errors import OptionError
from ..settings import SettingsOption
from . import CallDetector, Detections
from .boxes import MIN_DETECTION_SCORE, find_boxes
from .coverage import check_time_expansion

# Noise alone scores about 7 dB, so a lower threshold would detect everything as one call.
MIN_THRESHOLD_DB = 9


class ThresholdOptions(AudioOptions, JobsOption, total=False):
    threshold: Annotated[
        float | None,
        OptionType(checks.check_positive, float, "dB over the background"),
        Option("The least score", unset="a trained detector's own; else no limit"),
    ]


class DetectOptions(BandOption, ThresholdOptions, SettingsOption, total=False):
    min_detection_score: Annotated[
        float | None,
        OptionType(checks.check_probability, float),
        Option("The least detection_score of a call", unset=f"{MIN_DETECTION_SCORE}"),
    ]


@dataclass(frozen=True)
class UntrainedDetector(CallDetector):
    """The default detector, which searches every channel and time scale."""

    config: DetectionConfig

    def __post_init__(self) -> None:
        check_threshold(self.config.threshold or MIN_THRESHOLD_DB)

    @property
    def searches_all_channels(self) -> bool:
        return True

    def check_recording(self, stream: Stream) -> str | None:
        return check_time_expansion(stream)

    def detect_calls(self, stream: Stream, thread_count: int) -> Detections:
        boxes, band, channels = find_boxes(stream, self.config, thread_count)
        return Detections(boxes.to_detections(channels), band)


def check_threshold(threshold_db: float) -> None:
    if threshold_db < MIN_THRESHOLD_DB:
        raise OptionError(
            f"threshold is in dB over the background, and noise alone passes {threshold_db:g};"
            f" give {MIN_THRESHOLD_DB} or more"
        )


@document_options
def detect(
    source: Source, sample_rate: float | None = None, **options: Unpack[DetectOptions]
) -> list[Call]:
    """Find the calls in a recording of any length, with no training.

    It searches every channel, from infrasound to ultrasound. Two callers at once get a box each.
    Echoes, rain, wind, knocks, hum and steady insects get none.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: An array's, in Hz.

    Returns:
        Unlabelled, predicted calls in order of onset, each with `low_hz`, `high_hz`, `peak_hz`,
        `score` and `detection_score`. Silence and noise give none.

    >>> import vocalrs
    >>> calls = vocalrs.detect(vocalrs.examples.bat_pass())
    >>> len(calls), round(calls[0].onset, 2), round(calls[0].peak_hz, -4)
    (10, 0.05, 50000.0)
    """
    validated = resolve_options(DetectOptions, options)
    return UntrainedDetector(DetectionConfig.from_options(validated)).detect_in_source(
        source, sample_rate, AudioConfig.from_options(validated), get_thread_count(validated)
    )
