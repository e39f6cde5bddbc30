"""`BoxArray`: boxes in time and frequency, with one NumPy array for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..calls import Call
from .finder import Detection

type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]

# Two boxes intersect if they share frequencies and over this fraction of the shorter duration.
_MIN_INTERSECTION_FRACTION = 0.3
# Pairwise matrices are computed this many rows at a time, to limit memory.
_BLOCK_ROWS = 256
# The type of each column, and its value where it is not known.
_COLUMNS: dict[str, tuple[type, object]] = {
    "onset_s": (float, np.nan),
    "offset_s": (float, np.nan),
    "low_hz": (float, np.nan),
    "high_hz": (float, np.nan),
    "peak_hz": (float, np.nan),
    "snr_db": (float, np.nan),
    "channel_index": (int, 0),
    "power_db": (float, np.nan),
    "detection_score": (float, np.nan),
    "is_window": (bool, False),
}


@dataclass(frozen=True, eq=False)
class BoxArray:
    """Every column has one value for each box. An unknown measurement is NaN.

    Attributes:
        onset_s, offset_s: Times from the start of the recording.
        snr_db: The level of the peak above the noise floor.
        channel_index: An index into the `channels` of the stream that was searched.
        power_db: The level of the peak relative to full scale.
        detection_score: The detector's probability that the box is a call.
        is_window: True for a region that is not one detection: an annotation, a sliding window, or
            several detections merged. It has no peak.
    """

    onset_s: FloatArray
    offset_s: FloatArray
    low_hz: FloatArray
    high_hz: FloatArray
    peak_hz: FloatArray
    snr_db: FloatArray
    channel_index: NDArray[np.int_]
    power_db: FloatArray
    detection_score: FloatArray
    is_window: BoolArray

    @classmethod
    def from_columns(cls, onset_s: ArrayLike = (), **columns: ArrayLike) -> BoxArray:
        """A scalar applies to every box, and an omitted column is unknown."""
        columns["onset_s"], box_count = onset_s, np.size(onset_s)
        arrays: dict[str, Any] = {}
        for name, (dtype, default) in _COLUMNS.items():
            arrays[name] = np.empty(box_count, dtype)
            arrays[name][:] = columns.pop(name, default)
        if columns:
            raise TypeError(f"BoxArray has no column named {', '.join(columns)}")
        return cls(**arrays)

    @classmethod
    def from_calls(cls, calls: Sequence[Call]) -> BoxArray:
        """A window for each call. A call with no frequency limits spans 0 Hz to infinity."""
        return cls.from_columns(
            [call.onset for call in calls],
            offset_s=[call.end for call in calls],
            low_hz=[call.band[0] for call in calls],
            high_hz=[call.band[1] for call in calls],
            channel_index=[call.channel or 0 for call in calls],
            is_window=True,
        )

    @classmethod
    def from_detections(cls, detections: Sequence[Detection]) -> BoxArray:
        """Their times, frequencies and SNRs. A detection has no channel index, so that is 0."""
        rows = [(x.onset, x.offset, x.low_hz, x.high_hz, x.peak_hz, x.snr_db) for x in detections]
        onset, offset, low, high, peak, snr = np.array(rows, float).reshape(-1, 6).T
        return cls.from_columns(
            onset, offset_s=offset, low_hz=low, high_hz=high, peak_hz=peak, snr_db=snr
        )

    @classmethod
    def concatenate(cls, arrays: Sequence[BoxArray]) -> BoxArray:
        """Join at least one `BoxArray`, in order."""
        columns = zip(*(vars(boxes).values() for boxes in arrays), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.onset_s)

    def __getitem__(self, selection: slice | list[int] | NDArray[Any]) -> BoxArray:
        """Select rows by a slice, by indices or by a mask."""
        return BoxArray(*[column[selection] for column in vars(self).values()])

    @property
    def duration_s(self) -> FloatArray:
        return self.offset_s - self.onset_s

    @property
    def midpoint_s(self) -> FloatArray:
        return (self.onset_s + self.offset_s) / 2

    def compute_overlaps(self, other: BoxArray) -> FloatArray:
        """The time in seconds that each pair shares, with shape (len(self), len(other)).

        For two boxes that are apart, it is minus the gap between them.
        """
        offsets_s = np.minimum(self.offset_s[:, None], other.offset_s)
        overlaps_s: FloatArray = offsets_s - np.maximum(self.onset_s[:, None], other.onset_s)
        return overlaps_s

    def find_intersections(self, other: BoxArray) -> BoolArray:
        """Whether each pair overlaps in frequency, and substantially in time."""
        shorter_s = np.minimum(self.duration_s[:, None], other.duration_s)
        intersects: BoolArray = (
            (self.compute_overlaps(other) > _MIN_INTERSECTION_FRACTION * shorter_s)
            & (self.low_hz[:, None] < other.high_hz)
            & (self.high_hz[:, None] > other.low_hz)
        )
        return intersects

    def suppress_non_maxima(self, scores: FloatArray) -> BoolArray:
        """A mask that keeps only the highest-scoring of boxes that intersect.

        Simultaneous calls in different bands do not intersect, so each keeps its box.
        """
        is_kept, neighbours = np.ones(len(self), bool), list[NDArray[np.intp]]()
        for start in range(0, len(self), _BLOCK_ROWS):
            block = self[start : start + _BLOCK_ROWS]
            neighbours += map(np.flatnonzero, block.find_intersections(self))
        for index in np.argsort(-scores, kind="stable").tolist():
            if is_kept[index] and len(neighbours[index]) > 1:
                is_kept[neighbours[index]] = False
                is_kept[index] = True
        return is_kept

    def to_windows(self) -> BoxArray:
        """The same regions, with no peak."""
        count = len(self)
        return replace(self, peak_hz=np.full(count, np.nan), is_window=np.ones(count, bool))

    def to_detections(self, channels: Sequence[int | None]) -> list[Detection]:
        """Unlabelled detections, scored by `snr_db`. `channels` are the searched stream's."""
        measurements = (
            np.where(np.isnan(column), np.array(None), column).tolist()
            for column in (
                self.low_hz,
                self.high_hz,
                self.peak_hz,
                self.snr_db,
                self.detection_score,
            )
        )
        times = self.onset_s.tolist(), self.offset_s.tolist()
        rows = zip(*times, *measurements, self.channel_index.tolist(), strict=True)
        return [
            Detection(
                onset,
                offset,
                low,
                high,
                peak,
                snr,
                channel=channels[index],
                detection_score=probability,
            )
            for onset, offset, low, high, peak, snr, probability, index in rows
        ]

    def to_calls(self, span: Call, channels: Sequence[int | None]) -> list[Call]:
        """Unlabelled, predicted calls in `span`, whose stream has these `channels`."""
        return [detection.to_call(span) for detection in self.to_detections(channels)]
