"""Invalid audio and options give clear errors, and unusual valid input gives results."""

import multiprocessing
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import vocalrs
from vocalrs import VocalrsError, estimate

SAMPLE_RATE = 48_000
CALL = vocalrs.examples.bird_trill().samples
NOISE = np.random.default_rng(0).normal(size=SAMPLE_RATE)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["robust", "thesis"])
@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([], "empty"),
        (np.zeros(SAMPLE_RATE), "silent"),
        (np.full(SAMPLE_RATE, 0.3), "silent"),
        (CALL[5000:5020], "too short"),
        (NOISE, "background noise"),
        (NOISE[:2000], "background noise"),
        (NOISE * scipy.signal.windows.tukey(SAMPLE_RATE, 0.05), "background noise"),
        (np.cumsum(NOISE), "background noise"),
        (scipy.signal.resample_poly(NOISE, 3, 1), "background noise"),
        (np.pad(NOISE, (0, 100)).round(), "background noise"),
        (np.where(np.arange(len(CALL)) == 4800, np.nan, CALL), "NaN or infinite sample at 0.1"),
        (np.append(CALL, [np.inf]), "NaN or infinite"),
        (np.stack([CALL, CALL], axis=1), "one channel"),
        (CALL.astype(complex), "real samples"),
        (None, "must be a path"),
        ([[1], [2, 3]], "must be a path"),
    ],
)
def test_estimate_names_the_cause_of_invalid_audio(samples, cause, method):
    with pytest.raises(VocalrsError, match=cause):
        estimate(samples, SAMPLE_RATE, method=method)


@pytest.mark.parametrize("rate", [None, 0, -1, np.nan, np.inf, "48000", True, 1e-9])
def test_estimate_rejects_an_invalid_sample_rate(rate):
    with pytest.raises(VocalrsError, match="sample rate"):
        estimate(CALL, rate)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "fast"}, "'robust' or 'thesis'"),
        ({"follow": "f0"}, "'fundamental'"),
        ({"stepp": 1}, "did you mean 'step'"),
        ({"step": 0}, "above zero"),
        ({"step": 1e-9}, "one sample"),
        ({"step": 12}, "in seconds"),
        ({"step": 0.1}, "smaller step"),
        ({"windows": []}, "a list"),
        ({"windows": [0.01]}, "in samples"),
        ({"windows": [50_000]}, "longer than the audio"),
        ({"windows": [10**9]}, "65536"),
        ({"band": (5000, 2000)}, "low < high"),
        ({"band": (30_000, 40_000)}, "24000 Hz"),
        ({"band": (15_000, 20_000)}, "check the band"),
        ({"hop": 1e-9}, "one sample"),
        ({"jobs": 0}, "jobs"),
        ({"n_states": 0}, "n_states"),
        ({"frame_length": 25}, "in seconds"),
        ({"frame_length": 0.01, "frame_overlap": 0.01}, "shorter than frame_length"),
        ({"frame_overlap": 0.2}, "smaller overlap"),
        ({"hop": 0.01, "overlap_fraction": 0.5}, "only one"),
        ({"overlap_fraction": 50}, "0.5 for 50%"),
        ({"frame_threshold": np.nan}, "above zero"),
        ({"smoothing": 0.001}, "method='thesis'"),
        ({"method": "thesis", "follow": "fundamental"}, "method='robust'"),
        ({"method": "thesis", "step": 0.001}, "every sample"),
    ],
)
def test_estimate_explains_how_to_fix_invalid_options(options, cause):
    with pytest.raises(VocalrsError, match=cause):
        estimate(CALL, SAMPLE_RATE, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x * 2**31).astype(np.int32),
        lambda x: (x * 2**15 + 2**15).astype(np.uint16),
        lambda x: (x * 2**15).astype(int).tolist(),
        lambda x: np.repeat(x, 3)[::3],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x[:, None],
    ],
)
def test_estimate_is_independent_of_array_dtype_and_layout(convert):
    expected, actual = estimate(CALL, SAMPLE_RATE), estimate(convert(CALL), SAMPLE_RATE)
    assert actual.frame_length == pytest.approx(expected.frame_length, rel=0.01)
    assert actual.contour.power.max() == pytest.approx(expected.contour.power.max(), abs=0.01)


@pytest.mark.parametrize("gain", [1e-200, 1e200])
def test_estimate_is_independent_of_extreme_gain(gain):
    assert estimate(CALL.astype(float) * gain, SAMPLE_RATE).hop == pytest.approx(
        estimate(CALL, SAMPLE_RATE).hop
    )


def test_estimate_names_an_unreadable_file(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "silent.wav", np.zeros(999), SAMPLE_RATE)
    for name in ("text.wav", "missing.wav", "silent.wav"):
        with pytest.raises(VocalrsError, match=name):
            estimate(tmp_path / name)


@pytest.mark.slow
@given(
    arrays(np.float32, st.integers(1, 400), elements=st.floats(-1, 1, width=32)),
    st.integers(1, 30),
    st.integers(0, 3000),
    st.fixed_dictionaries(
        {},
        optional={
            "method": st.just("thesis"),
            "follow": st.just("fundamental"),
            "split": st.just(False),
            "step": st.floats(1e-3, 0.5),
            "band": st.tuples(st.floats(0, 499), st.floats(1e-3, 600)).map(
                lambda b: (b[0], sum(b))
            ),
            "windows": st.lists(st.integers(3, 600), min_size=1, max_size=4),
            "n_states": st.integers(1, 200),
            "overlap_threshold": st.floats(0.01, 100),
        },
    ),
)
def test_estimate_gives_valid_settings_or_a_vocalrs_error(pattern, repeats, padding, options):
    try:
        result = estimate(np.pad(np.tile(pattern, repeats), padding), 1000, **options)
    except VocalrsError:
        return
    assert 0 < result.hop <= result.frame_length < np.inf
    assert (np.diff(result.state_boundaries) > 0).all()
    assert np.isfinite(result.contour.power).all()


def count_calls():
    return estimate(np.tile(CALL, 10), SAMPLE_RATE, jobs=2).n_calls


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_estimate_uses_threads_in_a_forked_child():
    assert count_calls() == 10
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_calls).get(timeout=60) == 10


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_instantaneous_frequency_stops_on_sigint():
    script = (
        "import signal, numpy, vocalrs; signal.signal(2, signal.default_int_handler);"
        "x = numpy.sin(numpy.arange(3e6)); print(flush=True);"
        "vocalrs.instantaneous_frequency(x, 1, method='thesis', windows=[65536], jobs=1)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
