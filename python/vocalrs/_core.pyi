from typing import Any

import numpy as np
from numpy.typing import NDArray

from .analysis.contour.contour import Contour
from .analysis.settings.options import EstimateConfig
from .audio.frontend import FrontEnd
from .detection.search import PeakSearch
from .hmm import HmmSet, Rules
from .workflows.listening.shift import Shift

__version__: str
FEATURE_CONSTANTS: list[tuple[str, float]]
DETECTOR_CONSTANTS: list[tuple[str, float]]
EMBEDDING_BLOCKS: list[tuple[int, float]]

type _Floats = NDArray[np.float32]

# The frame length, the hop, the state boundaries and the spans of the calls used, in seconds;
# and the intervals of the frame length and the state count.
EstimateTuple = tuple[
    float,
    float,
    list[float],
    list[tuple[float, float]],
    tuple[float, float] | None,
    tuple[int, int] | None,
]

# A Contour's six columns, the step in seconds, each sound's range of points, the band in Hz, and
# the evidence.
type ContourParts = tuple[
    list[NDArray[np.float64]], float, list[tuple[int, int]], tuple[float, float], float
]

def compute_contours(
    samples: NDArray[np.floating], sample_rate: float, options: EstimateConfig, thread_count: int
) -> tuple[ContourParts, ContourParts | None]:
    """The contour of the strongest component, and that of F0 if `options.follow` asks for it."""

def estimate_clips(
    samples: NDArray[np.floating],
    sample_rate: float,
    clips: list[tuple[int, int, tuple[float, float] | None]],
    options: EstimateConfig,
) -> list[tuple[ContourParts, EstimateTuple] | None]:
    """The contour and the estimate of each clip: a start sample, an end sample and a band in Hz."""

def estimate_robust(
    contour: Contour, calls: list[tuple[int, int]], options: EstimateConfig, thread_count: int
) -> EstimateTuple:
    """The estimate from the sounds `calls`. Times are measured from the contour's first point."""

def estimate_thesis(contour: Contour, options: EstimateConfig) -> EstimateTuple: ...
def measure_contour(contour: Contour) -> tuple[dict[str, float | None], bool, bool] | None:
    """The measurements by column name, whether the contour is rough, and whether it has a jump.

    Times are measured from the first point. Returns `None` if no point is voiced.
    """

def measure_waveform(
    samples: NDArray[np.floating],
    selection: tuple[int, int],
    loud_span: tuple[int, int],
    band: tuple[float, float],
    min_frequency: float,
    cycles: list[tuple[float, float]],
) -> tuple[tuple[int, int], dict[str, float | None]]:
    """The call's full span and its measurements, from float32 `samples`.

    Spans are in samples, and frequencies in cycles per sample. Each of `cycles` is a centre and a
    period, in samples.
    """

def compute_spectrogram(
    samples: _Floats, frame_length: int, fft_size: int, centres: list[int]
) -> _Floats:
    """Power, with a row for each bin. `fft_size` is a power of two, at least 16."""

def compute_features(samples: _Floats, front_end: FrontEnd, thread_count: int) -> _Floats: ...
def find_max_channel_count(front_end: FrontEnd, max_channel_count: int) -> int:
    """The largest filter count, up to `max_channel_count`, at which each filter contains a bin."""

def multiply_matrices(a: _Floats, b: _Floats) -> _Floats:
    """`a @ b`, on the calling thread."""

def cluster_by_average_linkage(points: _Floats, min_similarity: float) -> list[int]:
    """For each point, the lowest point index in its cluster. Similarity is the dot product."""

def resample(samples: _Floats, ratio: float) -> _Floats:
    """`ratio` is the output sample rate divided by the input sample rate."""

class Embedder:
    def __init__(
        self, sample_rate: float, band_hz: tuple[float, float], frame_length_s: float
    ) -> None: ...
    def embed_calls(
        self,
        samples: _Floats,
        call_boxes: NDArray[np.float64],
        margin_fraction: float,
        thread_count: int,
    ) -> _Floats:
        """Embed each row of `call_boxes`: a start and end sample, and a low and high frequency."""

    def embed_clips(self, clips: list[_Floats]) -> _Floats:
        """Embed each clip as one call, without background context."""

class FeatureExtractor:
    """The recognisers' features. `min_frame_count` is the minimum number of rows to return."""

    def __init__(self, front_end: FrontEnd, constants: dict[str, float]) -> None: ...
    def extract_call_features(
        self, clips: list[_Floats], min_frame_count: int, with_echo: bool, thread_count: int
    ) -> list[list[_Floats]]:
        """For each clip, its features, then those of a reverberant copy if `with_echo`."""

    def extract_peak_features(
        self, samples: _Floats, call_span: tuple[int, int], min_frame_count: int, thread_count: int
    ) -> _Floats: ...
    def extract_segment_features(
        self, samples: _Floats, with_noise: bool, thread_count: int
    ) -> tuple[list[_Floats], list[float]]:
        """The features, then those of a noisier copy if `with_noise`; and the background's row."""

def compute_template(
    rows: _Floats, static_count: int, part_count: int, mean_fraction: float
) -> _Floats:
    """The mean spectrum of each of `part_count` parts of one call's feature rows, as one vector."""

def initialise_models(
    sequences: list[list[_Floats]],
    dimension_count: int,
    shapes: list[tuple[int, int]],
    covariance: str,
    thread_count: int,
) -> tuple[dict[str, Any], list[float]]:
    """The fields of the initial `HmmSet`, and the variance of each dimension."""

def train_models(
    hmm_set: HmmSet, sequences: list[list[_Floats]], config: Rules, thread_count: int
) -> tuple[dict[str, Any], list[float], bool]:
    """The trained fields, the log likelihood before each iteration, and whether it converged."""

class HmmScorer:
    def __init__(self, hmm_set: HmmSet) -> None: ...
    def score_sequences(
        self, sequences: list[_Floats], thread_count: int
    ) -> NDArray[np.float64]: ...
    def align(self, frames: _Floats, model_index: int) -> tuple[float, NDArray[np.uintp]]: ...
    def score_frames(self, frames: _Floats, thread_count: int) -> _Floats: ...
    def create_decoder(
        self, nodes: list[int], starts: list[float], links: list[float], truncation_score: float
    ) -> Decoder: ...

class Decoder:
    def push(self, scorer: HmmScorer, frames: _Floats, thread_count: int) -> None: ...
    def get_segments(self) -> list[tuple[int, int, int, float]]:
        """Each segment's node, start frame, exclusive end frame and score."""

# Each box is an onset and offset in seconds, and a low and high frequency in Hz.
type _Boxes = list[tuple[float, float, float, float]]

def match_boxes(
    boxes: _Boxes, other_boxes: _Boxes, tolerance_s: float | None
) -> list[tuple[int, int]]: ...
def compute_edit_distance(a: list[int], b: list[int]) -> int: ...

class Detector:
    def __init__(
        self,
        sample_rate: float,
        channel_count: int,
        sample_count: int,
        band_hz: tuple[float, float],
        min_probability: float,
    ) -> None: ...
    @property
    def band(self) -> tuple[float, float] | None: ...
    def push(self, block: list[_Floats] | list[NDArray[np.int16]], thread_count: int) -> None: ...
    def finish(self, min_snr_db: float) -> dict[str, NDArray[Any]]:
        """The detections in order of onset, as one-dimensional arrays.

        `onset_s`, `offset_s`, `low_hz`, `high_hz`, `peak_hz`, `snr_db`, `power_db` and
        `detection_score` are float64. `channel_index` is int64, from 0.
        """

class FrameTrack:
    """Consecutive frames, each with its score and its spectral peak."""

    def compute_features(self, config: PeakSearch) -> _Floats:
        """A trained detector's features. Requires a scan with `min_described_score=-inf`."""

    def compute_energies_db(self) -> _Floats:
        """Each frame's energy in the band, in dB above the median."""

    def get_scores(self) -> _Floats: ...
    def with_scores(self, scores: _Floats, log_odds: _Floats) -> FrameTrack: ...

class Scanner:
    BLOCK_FRAMES: int
    def __init__(
        self,
        config: PeakSearch,
        sample_count: int,
        block_range: tuple[int, int],
        min_described_score: float,
    ) -> None: ...
    @staticmethod
    def count_blocks(config: PeakSearch, sample_count: int) -> int: ...
    def get_required_samples(self) -> tuple[int, int]:
        """The range of samples to push, in order."""

    def push(self, samples: _Floats | NDArray[np.int16]) -> None: ...
    def take_track(self) -> FrameTrack:
        """The frames completed since the previous call."""

class Segmenter:
    def __init__(
        self, config: PeakSearch, threshold: float | None, drops_clutter: bool
    ) -> None: ...
    @property
    def hop_s(self) -> float: ...
    @property
    def threshold(self) -> float: ...
    @property
    def low_threshold(self) -> float: ...
    def push(self, track: FrameTrack, is_last: bool) -> list[tuple[float, ...]]:
        """Each completed call's onset and offset; low, high and peak frequency; score; log odds."""

def assign_passes(calls: NDArray[np.float64]) -> NDArray[np.uint32]:
    """The pass number and buzz number of each row of `calls`, which are sorted by onset."""

def compute_max_pause_s(call_duration_s: float) -> float: ...
def parse_csv_columns(
    text: bytes, is_numeric_column: list[bool]
) -> list[tuple[NDArray[Any], list[str]]] | None:
    """Each column's numbers, or its codes and their categories. `None` if any row is irregular."""

class FrequencyShifter:
    def __init__(self, config: Shift, gain: float | None) -> None:
        """If `gain` is set, it is applied to the output, followed by a limiter."""

    def compute_output_length(self, input_length: int) -> int: ...
    def push(self, samples: _Floats, is_last: bool) -> _Floats: ...
