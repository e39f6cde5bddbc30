"""The simulator that the detector is trained on. These tests do not need PyTorch."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from training import frontend
from training.simulator import labels
from training.simulator.scenes import FRAME_COUNT, simulate_scene


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_simulate_scene_is_finite_and_depends_only_on_its_seed(seed):
    scene, repeat = simulate_scene(seed), simulate_scene(seed)
    assert scene.levels_db.shape == (FRAME_COUNT, frontend.BAND_COUNT)
    assert np.isfinite(scene.levels_db).all()
    assert np.array_equal(scene.levels_db, repeat.levels_db)
    assert all(map(np.array_equal, scene.labels, repeat.labels, strict=True))


def test_compute_band_powers_matches_scipy_in_the_linear_bands():
    samples = np.random.default_rng(0).normal(size=256 * 20).astype(np.float32)
    expected = scipy.signal.spectrogram(samples, 2, "hann", 256, 128, detrend=False)[2].T
    actual = frontend.compute_band_powers(samples, 256)
    assert actual[1:, 1:27] == pytest.approx(expected[:, 2:28], rel=0.01, abs=1e-4)


@pytest.mark.parametrize(
    ("scale", "power", "is_call"),
    [(frontend.AUDIBLE, 100, True), (frontend.AUDIBLE, 1, False), (frontend.LOW, 100, True)],
)
def test_add_call_label_marks_an_audible_tone(scale, power, is_call):
    powers = np.zeros((100, frontend.BAND_COUNT), np.float32)
    powers[30:60, 20] = power
    targets = labels.create_labels(len(powers))
    labels.add_call_label(targets, scale, powers, np.ones_like(powers), (29.6, 59.4))
    frames, rows = np.nonzero(targets.mask)
    assert ({*frames}, {*rows}) == (({*range(30, 60)}, {9, 10}) if is_call else (set(), set()))
