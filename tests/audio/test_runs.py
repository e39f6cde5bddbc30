"""Calls that are read or classified together give the same results as separately."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import vocalrs
from vocalrs import Call, _core
from vocalrs.audio import read_each_call


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two mono recordings at different rates, a stereo one, and one with a NaN at 5 s."""
    directory, rng = tmp_path_factory.mktemp("runs"), np.random.default_rng(0)
    for name, rate, channels in [("a", 8000, 1), ("b", 192_000, 1), ("c", 8000, 2), ("d", 8000, 1)]:
        samples = rng.uniform(-1, 1, (10 * rate, channels))
        samples[5 * rate] *= np.nan if name == "d" else 1
        soundfile.write(directory / f"{name}.wav", samples, rate, "FLOAT")
    return sorted(directory.iterdir())


_SPANS = st.lists(st.tuples(st.floats(0, 9), st.floats(0.001, 9)), min_size=1, max_size=5)


@given(st.lists(st.tuples(st.integers(0, 2), _SPANS), max_size=4))
@pytest.mark.slow
def test_read_each_call_equals_read_audio_in_any_order(files, groups):
    calls = [Call(files[i], onset, min(onset + x, 10)) for i, spans in groups for onset, x in spans]
    for call, audio in zip(calls, read_each_call(calls), strict=True):
        separate = vocalrs.read_audio(call)
        assert_array_equal(audio.samples, separate.samples)
        assert (audio.start, audio.sample_rate) == (separate.start, separate.sample_rate)
        assert audio.metadata == separate.metadata


def test_read_each_call_ignores_damage_between_calls(files):
    calls = [Call(files[3], 4.8, 4.9), Call(files[3], 5.1, 5.2)]
    assert [len(audio.samples) for audio in read_each_call(calls)] == [800, 800]
    with pytest.raises(vocalrs.AudioError, match=r"NaN or infinite sample at 5\.0"):
        list(read_each_call([*calls, Call(files[3], 4.9, 5.1)]))


@pytest.mark.slow
def test_classify_equals_identify_for_each_call(model, songs):
    together = model.classify(songs, jobs=2)
    separate = [model.identify(call) for call in songs]
    assert [call.label for call in together] == [label for label, _ in separate]
    assert [call.score for call in together] == pytest.approx([x for _, x in separate], rel=1e-3)


@pytest.mark.slow
@given(st.tuples(*[st.integers(0, 70)] * 3))
def test_core_product_equals_numpy_matmul(sizes):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((rows, sizes[2]), np.float32) for rows in sizes[:2])
    assert_allclose(_core.multiply_matrices(a, b.T), a @ b.T, atol=1e-4)
