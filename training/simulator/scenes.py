"""Scenes: callers, interference and a recorder, as the network's input and targets."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from .. import frontend
from ..frontend import AUDIBLE, BAND_COUNT, LOW, ULTRASONIC, Array, Scale
from . import interference
from .callers import (
    BAT,
    CAGED_BIRD,
    CLICKER,
    GIANT,
    MAMMAL,
    RODENT,
    WHISTLER,
    WILD_BIRD,
    Taxon,
    draw_track,
)
from .interference import Canvas
from .labels import Labels, add_call_label, create_labels
from .propagation import add_reflections
from .sampler import Sampler
from .synthesis import Response

FRAME_COUNT = 512


class Habitat(NamedTuple):
    scale: Scale
    is_close: bool
    # The weights of 0, 1, 2... callers.
    caller_count_weights: tuple[float, ...]
    taxon_weights: tuple[tuple[Taxon, float], ...]


class Interferer(NamedTuple):
    draw: Callable[[Sampler, Canvas], Array]
    levels_db: tuple[float, float]
    # At each scale in the open, and then close to a caller.
    probabilities: tuple[float, float, float, float]
    # The noise floor includes a steady sound.
    is_steady: bool = False


# fmt: off
HABITATS = (
    (0.32, Habitat(AUDIBLE, False, (22, 32, 28, 13, 5),
        ((WILD_BIRD, 6), (MAMMAL, 2.2), (WHISTLER, 2.4), (CLICKER, 0.25), (GIANT, 0.3),
            (BAT, 0.3)))),
    (0.17, Habitat(AUDIBLE, True, (22, 70, 8), ((CAGED_BIRD, 3), (MAMMAL, 1)))),
    (0.24, Habitat(ULTRASONIC, False, (20, 48, 26, 6),
        ((BAT, 10), (RODENT, 0.6), (WILD_BIRD, 1.5), (WHISTLER, 0.6)))),
    (0.11, Habitat(ULTRASONIC, True, (20, 76, 4), ((RODENT, 8), (BAT, 1), (CAGED_BIRD, 1)))),
    (0.16, Habitat(LOW, False, (18, 42, 30, 10),
        ((GIANT, 10), (MAMMAL, 2), (CAGED_BIRD, 1)))),
)
INTERFERERS = (
    Interferer(interference.draw_clicks, (10, 45), (0.25, 0.32, 0.4, 0.3)),
    Interferer(interference.draw_knocks, (12, 55), (0.2, 0.22, 0.4, 0.55)),
    Interferer(interference.draw_rustle, (8, 45), (0.22, 0.22, 0.4, 0.6)),
    Interferer(interference.draw_wind, (8, 48), (0.2, 0.4, 0.6, 0.25)),
    Interferer(interference.draw_swell, (4, 26), (0.15, 0.15, 0.25, 0.05), is_steady=True),
    Interferer(interference.draw_engine, (8, 36), (0.05, 0.2, 0.5, 0.03)),
    Interferer(interference.draw_hum, (5, 35), (0.2, 0.12, 0.3, 0.12), is_steady=True),
    Interferer(interference.draw_insect_trill, (6, 34), (0, 0.2, 0, 0.03), is_steady=True),
    Interferer(interference.draw_stridulation, (8, 42), (0.35, 0, 0, 0)),
    Interferer(interference.draw_distant_stridulation, (6, 40), (0, 0.16, 0, 0)),
)
# The weights of a frame's length in samples, which sets the recorder's sample rate.
WINDOW_LENGTHS = {
    ULTRASONIC: {96: 0.7, 192: 1, 256: 4, 384: 3.5, 500: 2},
    AUDIBLE: {16: 0.2, 32: 0.5, 64: 0.6, 128: 1, 176: 1, 256: 3, 352: 3, 500: 1.5},
    LOW: {32: 0.3, 128: 0.6, 256: 2, 500: 2},
}
# fmt: on


class Scene(NamedTuple):
    scale: Scale
    # Frames by bands, over the noise floor.
    levels_db: NDArray[np.float16]
    labels: Labels


def simulate_scene(seed: int) -> Scene:
    sampler = Sampler(seed)
    habitat = sampler.choices([x for _, x in HABITATS], [weight for weight, _ in HABITATS])[0]
    scale = habitat.scale
    canvas = Canvas(
        FRAME_COUNT, sampler.draw_weighted(WINDOW_LENGTHS[scale]), 12 if scale == ULTRASONIC else 40
    )
    steady, transient = _draw_background(sampler, habitat, canvas)
    samples, labels = steady + transient, create_labels(FRAME_COUNT)
    steady_powers = frontend.compute_band_powers(steady, canvas.window_length)
    masker = frontend.compute_band_powers(transient, canvas.window_length)
    masker = scipy.ndimage.uniform_filter(masker, 3) + steady_powers.mean(axis=0).clip(1)
    texture = np.zeros_like(masker)
    if sampler.draw_bernoulli(0.55):
        texture = interference.draw_texture(sampler, FRAME_COUNT)
        masker += texture
        texture *= frontend.compute_band_powers(
            sampler.draw_noise(canvas.length), canvas.window_length
        )
    # The user may limit the band.
    first_band = sampler.draw_bernoulli(0.06) * sampler.randint(1, min(canvas.hop // 2, 45))
    masker[:, :first_band] = np.inf
    for _ in range(sampler.draw_weighted(dict(enumerate(habitat.caller_count_weights)))):
        samples += _draw_caller(sampler, habitat, canvas, masker, labels)
    if sampler.draw_bernoulli(0.03):
        samples -= steady  # Synthetic and denoised sound has no background.
    powers = _record(sampler, canvas, samples) + texture
    powers[:, :first_band] = 0
    # A short recording's floor is raised by its calls, and a long one's is not.
    blend = sampler.choice([0, 0, 1, sampler.random()])
    floor = frontend.estimate_floor(steady_powers)
    floor *= (frontend.estimate_floor(powers) / floor).clip(1) ** blend
    _degrade_powers(sampler, scale, powers, floor, labels)
    return Scene(scale, frontend.compute_levels_db(powers, floor).astype(np.float16), labels)


def _measure_peak(samples: Array, canvas: Canvas) -> float:
    return math.sqrt(frontend.compute_band_powers(samples, canvas.window_length).max() + 1e-9)


def _draw_background(sampler: Sampler, habitat: Habitat, canvas: Canvas) -> tuple[Array, Array]:
    """The steady background, which includes white noise of variance 1, and the transient one."""
    steady, transient = sampler.draw_noise(canvas.length), np.zeros(canvas.length, np.float32)
    if sampler.draw_bernoulli(0.4):
        curve = sampler.draw_curve(canvas.length, sampler.draw_log_uniform(2, 60))
        steady *= np.exp(sampler.uniform(0, 0.2) * curve)
    for draw, levels_db, probabilities, is_steady in INTERFERERS:
        if sampler.draw_bernoulli(
            probabilities[3 if habitat.is_close else habitat.scale.bias_index]
        ):
            sound = draw(sampler, canvas)
            if not is_steady and sampler.draw_bernoulli(0.3):
                rate = canvas.window_length / habitat.scale.frame_s
                sound = add_reflections(sampler, sound, rate, habitat.scale, habitat.is_close)
            sound *= sampler.draw_gain(*levels_db) / _measure_peak(sound, canvas)
            (steady if is_steady else transient)[:] += sound
    return steady, transient


def _draw_caller(
    sampler: Sampler, habitat: Habitat, canvas: Canvas, masker: Array, labels: Labels
) -> Array:
    """One caller's sound at the microphone. Its calls are added to `labels`."""
    taxon = sampler.choices(*zip(*habitat.taxon_weights, strict=True))[0]
    sample_rate = canvas.window_length / habitat.scale.frame_s
    samples, spans = draw_track(sampler, taxon, sample_rate, canvas.length)
    # The floor whitens the background, and so gives the calls the inverse of its colour.
    octaves = np.linspace(-1, 8, 40)
    gains_db = sampler.uniform(0, 4) * sampler.draw_curve(len(octaves), 12)
    gains_db += sampler.uniform(0, 6) * (octaves - sampler.uniform(2, 6)).clip(max=0)
    samples = canvas.apply_response(Response(2**octaves, gains_db), samples)
    powers = frontend.compute_band_powers(samples, canvas.window_length)
    if powers.max() < 1e-2:
        return np.zeros_like(samples)
    levels_db = sampler.draw_weighted({(10, 26): 5, (20, 50): 4.5, (45, 78): 0.8})
    gain = sampler.draw_gain(*((24, 72) if habitat.is_close else levels_db)) / powers.max() ** 0.5
    powers *= gain**2 * np.isfinite(masker)
    for start, end in spans:
        add_call_label(
            labels, habitat.scale, powers, masker, (start / canvas.hop, end / canvas.hop)
        )
    if sampler.draw_bernoulli(0.85):
        samples = add_reflections(sampler, samples, sample_rate, taxon.scale, habitat.is_close)
    return np.float32(gain) * samples


def _record(sampler: Sampler, canvas: Canvas, samples: Array) -> Array:
    """The band powers of `samples`, after any clipping."""
    if sampler.draw_bernoulli(0.08):
        limit = max(np.abs(samples).max() * sampler.uniform(0.3, 1.5), 30)
        samples = limit * np.tanh(samples / limit)
    return frontend.compute_band_powers(samples, canvas.window_length)


def _degrade_powers(
    sampler: Sampler, scale: Scale, powers: Array, floor: Array, labels: Labels
) -> None:
    """Apply a lossy codec, a change of gain and a dropout, each to a few scenes, in place."""
    if scale != ULTRASONIC and sampler.draw_bernoulli(0.12):
        # A codec discards weak bands for a few frames, which also lowers their floor.
        first_band, depth = sampler.randint(20, 70), sampler.draw_gain(-60, -10)
        block = sampler.randint(2, 8), sampler.randint(1, 6)
        holes = sampler.generator.random((FRAME_COUNT, BAND_COUNT)) < sampler.uniform(0.1, 0.95)
        holes = holes.repeat(block[0], 0)[:FRAME_COUNT].repeat(block[1], 1)[:, :BAND_COUNT]
        holes[:, :first_band] = False
        holes &= scipy.ndimage.uniform_filter(powers, 3) < 8 * floor
        if sampler.draw_bernoulli(0.6):
            # At a low bit rate, a few bands come and go, and all above them are discarded.
            first_band = sampler.randint(first_band, 72)
            holes[:, :first_band] = False
            holes[:, first_band + sampler.randint(1, 4) :] = True
        powers *= scipy.ndimage.uniform_filter(np.where(holes, np.float32(depth**2), 1), (2, 1))
        floor[first_band:] = np.maximum(frontend.estimate_floor(powers), depth**2 * floor)[
            first_band:
        ]
    split = sampler.randrange(FRAME_COUNT)
    frames = sampler.choice([np.s_[:split], np.s_[split:]])
    if sampler.draw_bernoulli(0.07):
        powers[frames] *= sampler.draw_gain(0, 22) ** 2
    elif sampler.draw_bernoulli(0.05):
        powers[frames], labels.mask[frames], labels.onsets[frames] = 0, False, False
