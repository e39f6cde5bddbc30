"""The tools that vocalrs is measured against. Each gives times and frequencies."""

from collections.abc import Callable

import numpy as np
import scipy.fft
import scipy.signal

from support.signals import Vector


def compute_librosa_stft(samples: Vector, window: int, size: int, hop: int) -> np.ndarray:
    """The faster of the two. The tests, which use this file too, have no librosa."""
    import librosa

    return librosa.stft(samples, n_fft=size, win_length=window, hop_length=hop)


def compute_scipy_stft(samples: Vector, window: int, size: int, hop: int) -> np.ndarray:
    transform = scipy.signal.ShortTimeFFT(
        scipy.signal.get_window("hann", window), hop, 1, mfft=size
    )
    return transform.stft(samples, p0=0, p1=len(samples) // hop + 1)


def track_stft_peak(
    samples: Vector,
    rate: float,
    step: float,
    window: int,
    padding: int = 1,
    stft: Callable[..., np.ndarray] = compute_librosa_stft,
) -> tuple[Vector, Vector]:
    """The top of the parabola through the log magnitudes about each frame's highest bin."""
    hop = round(step * rate)
    magnitude = np.abs(stft(samples, window, window * padding, hop))
    peak, frames = magnitude[1:-1].argmax(axis=0) + 1, np.arange(magnitude.shape[1])
    below, top, above = (np.log(magnitude[peak + i, frames] + 1e-20) for i in (-1, 0, 1))
    offset = 0.5 * (below - above) / np.minimum(below - 2 * top + above, -1e-9)
    return frames * hop / rate, (peak + offset.clip(-1, 1)) * rate / (window * padding)


def track_praat_pitch(
    samples: Vector, rate: float, step: float | None, low: float, high: float
) -> tuple[Vector, Vector]:
    import parselmouth

    sound = parselmouth.Sound(samples, rate)
    pitch = sound.to_pitch_ac(time_step=step, pitch_floor=0.9 * low, pitch_ceiling=1.1 * high)
    frequency = pitch.selected_array["frequency"]
    return pitch.xs(), np.where(frequency > 0, frequency, np.nan)


def run_hfft_search(samples: Vector, windows: list[int], batch: int = 256) -> None:
    """The lag products, each window's transform padded twice, and its highest bin, in float32."""
    max_lag = windows[-1] // 2
    analytic = np.pad(scipy.signal.hilbert(samples).astype(np.complex64), max_lag)
    frames = np.lib.stride_tricks.sliding_window_view(analytic, 2 * max_lag + 1)
    for first in range(0, len(frames), batch):
        block = frames[first : first + batch]
        products = block[:, max_lag:-1] * block[:, max_lag:0:-1].conj()
        for window in windows:
            scipy.fft.hfft(products[:, : window // 2], 2 * window).argmax(axis=1)


def run_hfft_only(instants: int, windows: list[int], batch: int = 256) -> None:
    """Only the transforms of `run_hfft_search`."""
    products = np.ones((batch, windows[-1] // 2), np.complex64)
    for _ in range(0, instants, batch):
        for window in windows:
            scipy.fft.hfft(products[:, : window // 2], 2 * window)
