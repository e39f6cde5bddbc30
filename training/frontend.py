"""The network's input, in NumPy. The tests compare the Rust core with it."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

type Array = NDArray[np.float32]


class Scale(NamedTuple):
    bias_index: int
    frame_s: float


SCALES = ULTRASONIC, AUDIBLE, LOW = Scale(0, 0.001), Scale(1, 0.008), Scale(2, 0.128)
BAND_COUNT = 80
# Frequencies are in bins, or cycles per frame. Band centres are linear up to the first of these,
# and logarithmic from there to the second.
LINEAR_BINS, MAX_BINS = 28, 220
USABLE_RATE_FRACTION = 0.48
FLOOR_GROUP_FRAMES, FLOOR_BLOCK_GROUPS = 16, 8
FLOOR_RANGE = 1e-7
MAX_LEVEL_DB = 80
PEAK_RADIUS_FRAMES = 96
LINE_WIDTH = 5


def compute_band_centres() -> NDArray[np.float64]:
    """The centre of each band in bins, with one more centre at each end."""
    indices = np.arange(BAND_COUNT + 2)
    exponents = (indices - LINEAR_BINS) / (BAND_COUNT - LINEAR_BINS)
    logarithmic = LINEAR_BINS * (MAX_BINS / LINEAR_BINS) ** exponents
    return np.where(indices <= LINEAR_BINS, indices, logarithmic)


BAND_CENTRES = compute_band_centres()[1:-1]
BAND_WIDTHS = np.gradient(compute_band_centres())[1:-1].astype(np.float32)


@cache
def build_filterbank(window_length: int) -> Array:
    """Triangular filters of unit area. Bands above the usable frequencies are zero."""
    fft_size = 1 << (window_length - 1).bit_length()
    bins = np.arange(fft_size // 2) * window_length / fft_size
    centres = compute_band_centres()
    filters = np.array([np.interp(bins, centres[i : i + 3], [0, 1, 0]) for i in range(BAND_COUNT)])
    filters /= filters.sum(axis=1, keepdims=True).clip(1e-9)
    filters[USABLE_RATE_FRACTION * window_length < BAND_CENTRES] = 0
    return np.ascontiguousarray(filters.T, np.float32)


def compute_band_powers(samples: Array, window_length: int) -> Array:
    """Frames by bands. Frame `i` is centred on sample `i * window_length / 2`.

    White noise of variance 1 has a mean power of 1.
    """
    hop, filterbank = window_length // 2, build_filterbank(window_length)
    window: Array = np.sin(np.pi * np.arange(window_length, dtype=np.float32) / window_length) ** 2
    halves = np.pad(samples, hop, mode="reflect")[: (len(samples) - 1) // hop * hop + 2 * hop]
    halves, window = halves.reshape(-1, hop), window.reshape(2, hop)
    means = ((halves[:-1] @ window[0] + halves[1:] @ window[1]) / window.sum())[:, None]
    window /= np.linalg.norm(window)
    frames = np.zeros((len(means), 2 * len(filterbank)), np.float32)
    np.multiply(halves[:-1] - means, window[0], out=frames[:, :hop])
    np.multiply(halves[1:] - means, window[1], out=frames[:, hop:window_length])
    spectra = scipy.fft.rfft(frames)[:, :-1]
    powers: Array = np.abs(spectra) ** 2 @ filterbank
    return powers


def estimate_floor(powers: Array) -> Array:
    """The noise floor of a short recording: a low quantile of each block's quietest group."""
    groups = np.array_split(powers, range(FLOOR_GROUP_FRAMES, len(powers), FLOOR_GROUP_FRAMES))
    means = np.array([group.mean(axis=0) for group in groups if len(group) == len(groups[0])])
    minima = np.minimum.reduceat(means, range(0, len(means), FLOOR_BLOCK_GROUPS))
    floor: Array = np.sort(minima, axis=0)[len(minima) // 8]
    return np.maximum(floor, max(FLOOR_RANGE * floor.max(), 1e-30))


def compute_levels_db(powers: Array, floor: Array) -> Array:
    levels_db: Array = 10 * np.log10(powers / floor + np.float32(1e-3))
    return levels_db


def build_input(levels_db: Array) -> Array:
    """Frames by bands by three channels.

    They are the level over the floor, the level under the nearby peak, and the contrast of a
    sustained line with the bands beside it.
    """
    levels = levels_db.clip(0, MAX_LEVEL_DB) / 20
    peaks = scipy.ndimage.maximum_filter1d(levels.max(axis=1), 2 * PEAK_RADIUS_FRAMES + 1)
    sustained = scipy.ndimage.uniform_filter1d(levels, LINE_WIDTH, axis=0, mode="nearest")
    contrast = sustained - scipy.ndimage.uniform_filter1d(sustained, LINE_WIDTH, mode="nearest")
    relative = np.maximum(1 + levels - peaks[:, None], -1)
    return np.stack([levels - 0.2, relative, (8 * contrast).clip(-2, 2)], axis=-1)
