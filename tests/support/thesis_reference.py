"""The thesis's equations in plain, unoptimised NumPy."""

import math

import numpy as np
import scipy.signal
import scipy.stats


def compute_max_window(samples):
    size = min(2 ** int(math.log2(len(samples))), 8192)
    start = len(samples) // 2 - size // 2
    middle = (samples - samples.mean())[start : start + size]
    power = np.abs(np.fft.rfft(middle * scipy.signal.get_window("hann", size))[1:-1]) ** 2
    lowest = (1 + np.argmax(power >= power.max() / 100)) / size
    return min(2 ** math.ceil(math.log2(2 / lowest)), 1024, size // 4)


def compute_standard_error(frame, window):
    """Eq 2.59-2.62 and 2.52, in cycles a sample."""
    parts = (frame.real, frame.imag)
    noise = np.mean([(np.median(np.abs(np.diff(part))) / 0.6745) ** 2 for part in parts])
    total = np.mean(np.abs(frame) ** 2)
    ratio = noise / max(total - noise, total / 100)
    return np.sqrt(6 * ratio * (1 + ratio / 2) / window**3) / (2 * np.pi)


def compute_wigner_peak(padded, centre, window):
    """Eq 2.42 on twice as many bins as the window is long; bin k is k / (2 * bins) cycles."""
    bins = max(16, 2 * 2 ** math.ceil(math.log2(window)))
    lags = np.arange(-((window - 1) // 2), (window - 1) // 2 + 1)
    product = np.zeros(bins, complex)
    product[lags] = padded[centre + lags] * padded[centre - lags].conj()
    distribution = np.fft.fft(product).real
    peak_bin = distribution.argmax()
    below, peak, above = distribution[[peak_bin - 1, peak_bin, (peak_bin + 1) % bins]]
    position = max(peak_bin + 0.5 * (above - below) / max(2 * peak - below - above, 1e-30), 0)
    bandwidth_bins = np.average((np.arange(bins) - position) ** 2, weights=distribution**2) ** 0.5
    return position / (2 * bins), bandwidth_bins / (2 * bins)


def compute_contour(samples, windows):
    """Frequency and bandwidth in cycles a sample, window in samples, and power."""
    count, longest = len(samples), windows[-1]
    analytic = scipy.signal.hilbert(samples - samples.mean(), 8 * count)[:count]
    padded, hop = np.pad(analytic, longest), math.ceil(longest / 4)
    rows = []
    for t in range(count):
        start = np.clip(t // hop * hop + hop // 2 - longest // 2, 0, count - longest)
        frame, best = analytic[start : start + longest], None
        for window in windows:
            frequency, bandwidth = compute_wigner_peak(padded, t + longest, window)
            error = compute_standard_error(frame, window)
            if best and abs(frequency - best[0]) > 4 * (error + best[3]):  # Eq 2.57
                break
            best = frequency, bandwidth, window, error
        rows.append(best[:3])
    return (*np.transpose(rows), np.abs(analytic) ** 2)


def compute_moving_mean(values, width):
    return np.array(
        [values[max(i - width // 2, 0) : i - width // 2 + width].mean() for i in range(len(values))]
    )


def find_frame_length(frequency, min_length, threshold):
    for length in range(min_length, len(frequency) + 1):
        decimation = math.ceil(length / 1024)
        points = frequency[: length // decimation * decimation].reshape(-1, decimation).mean(axis=1)
        index = np.arange(len(points)) - (len(points) - 1) / 2
        slope = index @ points / (index @ index) / decimation
        if abs(slope) * length**2 * points.mean() > threshold:  # Eq 3.7
            return max(length, math.ceil(2 / points.mean()))
    return None


def find_hop(frequency, bandwidth, frame, threshold):
    for shift in range(1, min(frame, len(frequency) - frame) + 1):
        change = frequency[:frame].mean() - frequency[shift : shift + frame].mean()
        statistic = math.sqrt(frame) * change / np.mean(bandwidth[:frame] ** 2)  # Eq 3.9
        if abs(statistic) > threshold or shift == frame:
            return shift
    return None


def compute_framing(frequency, bandwidth, frame_threshold, overlap_threshold):
    """The mean frame and hop, in samples."""
    start, framings = 0, []
    while (frame := find_frame_length(frequency[start:], 32, frame_threshold)) and (
        hop := find_hop(frequency[start:], bandwidth[start:], frame, overlap_threshold)
    ):
        framings.append((frame, hop))
        start += hop
    return np.mean(framings, axis=0)


def find_state_boundaries(features, frame, hop, threshold, differences):
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    features = np.diff(features, axis=0) if differences else features
    boundaries, decision = [0], 10 * hop
    while decision + frame <= len(features):
        state, following = (
            features[boundaries[-1] : decision],
            features[decision : decision + frame],
        )
        if (np.abs(scipy.stats.ttest_ind(state, following, equal_var=False)[0]) > threshold).any():
            boundaries.append(decision)
            decision += 10 * hop
        else:
            decision += hop
    return boundaries
