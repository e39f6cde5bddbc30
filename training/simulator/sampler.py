"""`Sampler`: the simulator's only source of random values."""

import math
import random

import numpy as np

from ..frontend import Array

# From this many points for each knot, rounding that count up hardly stretches a curve.
_MIN_FAST_STEP = 50


class Sampler(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.generator = np.random.default_rng(seed)

    def draw_bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def draw_log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def draw_weighted[T](self, weights: dict[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def draw_gain(self, low_db: float, high_db: float) -> float:
        """An amplitude ratio whose level is uniform."""
        return float(10 ** (self.uniform(low_db, high_db) / 20))

    def draw_noise(self, length: int) -> Array:
        return self.generator.standard_normal(length, np.float32)

    def draw_curve(self, length: int, knot_count: float) -> Array:
        """A smooth random curve, with a standard deviation near 1."""
        knots = self.draw_noise(min(int(knot_count), length) + 4)
        smoothed = np.convolve(np.repeat(knots, 4), np.hanning(9) / 3.3, "valid")
        return resize_curve(smoothed, length)


def resize_curve(values: np.ndarray, length: int) -> Array:
    """Interpolate `values` linearly to `length` points."""
    if (step := length // (len(values) - 1)) >= _MIN_FAST_STEP:
        ramp = np.arange(step + 1, dtype=np.float32) / (step + 1)
        knots = values.astype(np.float32)[:, None]
        curve: Array = (knots[:-1] + (knots[1:] - knots[:-1]) * ramp).ravel()[:length]
        return curve
    positions = np.arange(length) * ((len(values) - 1) / max(length - 1, 1))
    return np.asarray(np.interp(positions, np.arange(len(values)), values), np.float32)
