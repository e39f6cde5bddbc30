import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import vocalrs
from support import signals
from vocalrs import Settings, features, htk
from vocalrs.htk import hcopy

SPEECH = Settings(0.025, 0.010, 3)
NOISE = np.random.default_rng(0).normal(0, 0.1, 16_000)


def test_front_end_matches_hcopy_output(golden):
    configs = sorted((golden / "frontend").glob("*.cfg"))
    assert len(configs) == 9
    for path in configs:
        values = hcopy.read_config(path)
        audio = vocalrs.read_audio(path.with_name(path.name.split(".")[0] + ".wav"))
        actual = hcopy.build_front_end(values, audio.sample_rate).compute_features(audio.samples)
        expected = htk.read_parameters(path.with_suffix(".htk")).vectors
        # The tolerance is three times the difference between HTK and a float64 version, plus the
        # quantisation step of a compressed file.
        step = np.ptp(expected, axis=0).max() / 65_534 if values["SAVECOMPRESSED"] == "T" else 0
        assert_allclose(
            actual,
            expected,
            rtol=0,
            atol=(9e-4 if "MFCC" in values["TARGETKIND"] else 9e-5) + step,
            err_msg=path.name,
        )


def test_features_cepstra_are_the_dct_of_the_filterbank():
    filters = features(NOISE, 16_000, settings=SPEECH, cepstra=0, deltas=0)
    cepstra = features(NOISE, 16_000, settings=SPEECH, lifter=0, deltas=0)
    expected = scipy.fft.dct(filters, norm=None)[:, :13] / np.sqrt(2 * 26)
    assert_allclose(cepstra, np.roll(expected, -1, axis=1), atol=2e-4)


@pytest.mark.parametrize(
    ("warp", "knee"), [("linear", 1e12), ("mel", 700), ("band", 0.175 * 100e3)]
)
@pytest.mark.parametrize("channel", [2, 13, 24])
def test_features_peak_in_the_filter_centred_on_a_tone(warp, knee, channel):
    edges = np.log1p(np.array([10e3, 100e3]) / knee)
    centre = knee * np.expm1(np.linspace(*edges, 28)[channel + 1])
    tone = signals.synthesise_tone(np.full(5000, centre), 250_000)
    settings = Settings(0.008, 0.002, 3, (10e3, 100e3))
    assert (
        features(tone, 250_000, settings=settings, warp=warp, cepstra=0, deltas=0)[0].argmax()
        == channel
    )


@pytest.mark.slow
@given(
    st.integers(24, 900),
    st.floats(0.01, 1),
    st.floats(0, 0.45),
    st.sampled_from(["band", "mel", "linear"]),
)
def test_features_have_no_empty_filter(window, hop_fraction, low, warp):
    settings = Settings(
        window / 5e5, window * hop_fraction / 5e5, 3, (low * 5e5, (low + 0.05) * 5e5)
    )
    filters = features(NOISE[:3000], 5e5, settings=settings, warp=warp, cepstra=0, deltas=0)
    assert len(filters) == (3000 - window) // settings.in_samples(5e5)[1] + 1
    assert filters.shape[1] >= 4
    assert (filters.std(axis=0) > 0.01).all()


def test_features_are_independent_of_thread_count_and_chunking():
    samples = np.tile(NOISE, 40)
    one = features(samples, 16_000, settings=SPEECH, jobs=1)
    assert_array_equal(one, features(samples, 16_000, settings=SPEECH, jobs=3))
    assert_array_equal(one[100:1500], one[2000:3400])


def test_features_default_to_the_estimated_settings(bird):
    assert_array_equal(features(bird), features(bird, settings=vocalrs.estimate(bird).settings))


def test_features_use_the_estimate_of_a_file_with_several_calls(bird, tmp_path):
    path, call = tmp_path / "song.wav", vocalrs.read_audio(bird)
    vocalrs.Audio(np.tile(call.samples, 4), call.sample_rate).save(path)
    result = vocalrs.estimate(path)
    assert result.n_calls == 4
    assert_array_equal(features(path), features(path, settings=result.settings))


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (NOISE[:100], {}, "one frame takes 400"),
        (np.append(NOISE[:8000], NOISE * np.nan), {}, "NaN or infinite sample at 0.5"),
        (NOISE, {"warp": "bark"}, "'linear'"),
        (NOISE, {"channels": 8, "cepstra": 12}, "fewer than the 8"),
        (NOISE, {"settings": Settings(0.025, 0.01, 3, (2000, 20_000))}, "cannot hold the band"),
        (NOISE, {"settings": Settings(0.0002, 0.0001, 3)}, "too short for a filterbank"),
        (NOISE, {"settings": Settings(2500, 10, 3)}, "in seconds"),
    ],
)
def test_features_reject_invalid_input_with_its_cause(samples, options, cause):
    with pytest.raises(vocalrs.VocalrsError, match=cause):
        features(samples, 16_000, **{"settings": SPEECH} | options)
