"""The silent gaps that an AudioMoth omits from a triggered recording.

Each gap is stored as a marker block of 256 samples: 32 samples of 1 or -1, then zeros. The 32 are
the bits, least significant first, of the gap's length in blocks. A tool that rewrites the header
may shift the blocks, so they are not assumed to be aligned.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .riff import Wave

MARKER_SAMPLES = 256
_BIT_COUNT = 32
# Finding gaps reads the entire file. A file over this size is scanned to its end only if its
# metadata says that it is triggered, or if the first read contains a gap.
_ALWAYS_SEARCHED_BYTES = 1 << 25
_SAMPLES_PER_READ = 1 << 19


def is_triggered(wave: Wave, stem: str) -> bool:
    comment = wave.chunks.get(b"LIST", b"").lower()
    return b"threshold" in comment or b"trigger" in comment or stem.endswith("T")


def find_gaps(file: BinaryIO, wave: Wave, is_declared_triggered: bool) -> list[tuple[int, int]]:
    """Return (stored frame index of the marker, real length in frames) for each gap."""
    if (wave.subtype, wave.channel_count) != ("PCM_16", 1):
        return []
    gaps: dict[int, int] = {}
    for start in range(0, sample_count := wave.data_bytes // 2, _SAMPLES_PER_READ):
        file.seek(wave.data_start + 2 * start)
        data = file.read(2 * min(_SAMPLES_PER_READ + MARKER_SAMPLES, sample_count - start))
        samples = np.frombuffer(data, "<i2", len(data) // 2)
        gaps |= {start + index: length for index, length in find_markers(samples, 1)}
        if not (gaps or is_declared_triggered or wave.data_bytes <= _ALWAYS_SEARCHED_BYTES):
            break
    return list(gaps.items())


def find_markers(samples: NDArray[Any], pcm_step: float) -> Iterator[tuple[int, int]]:
    """Yield (marker index, gap length in frames). `pcm_step` is the value of one 16-bit level."""
    # Taking every 32nd sample gives one of a marker's bits, followed by seven of its zeros.
    strided = np.ascontiguousarray(samples[::_BIT_COUNT])
    candidates = np.flatnonzero(np.abs(strided[:-7]) == pcm_step)
    for i in range(1, 8 if len(candidates) else 0):
        candidates = candidates[strided[candidates + i] == 0]
    for index in (candidates * _BIT_COUNT).tolist():
        start = (
            index + int(np.flatnonzero(samples[index : index + _BIT_COUNT])[-1]) + 1 - _BIT_COUNT
        )
        bits, zeros = (
            samples[max(start, 0) :][:_BIT_COUNT],
            samples[start + _BIT_COUNT : start + MARKER_SAMPLES],
        )
        is_marker = (
            start >= 0
            and (np.abs(bits) == pcm_step).all()
            and len(zeros) == MARKER_SAMPLES - _BIT_COUNT
        )
        # No gap lasts for days, so the four most significant bits are zero.
        if is_marker and not zeros.any() and (bits > 0).any() and (bits[-4:] < 0).all():
            yield start, int((bits > 0) @ (MARKER_SAMPLES << np.arange(_BIT_COUNT, dtype=np.int64)))
