"""Compressed recordings, intact or damaged, give all decodable audio at the correct times."""

import shutil
import warnings

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import vocalrs
from vocalrs import Call, VocalrsWarning, read_audio, read_blocks

RATE = 48_000
ONSETS = [1, 3, 5, 9, 11]
UNSUPPORTED_SUFFIXES = [".wma", ".w4v", ".wac", ".sud", ".zc", ".cbin"]
# The codec, the container's options and the encoder's.
ENCODINGS = {
    "a.mp3": ("libmp3lame", {}, {}),
    "bare.mp3": ("libmp3lame", {"write_xing": "0"}, {}),
    "varying.mp3": (
        "libmp3lame",
        {"write_xing": "0"},
        {"flags": "qscale", "global_quality": "472"},
    ),
    "a.m4a": ("aac", {"movflags": "faststart"}, {}),
    "a.aac": ("aac", {}, {}),
    "a.wv": ("wavpack", {}, {}),
    "a.flac": ("flac", {}, {}),
    "a.opus": ("libopus", {}, {}),
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Twelve seconds of hiss, with a tone from each of `ONSETS` on."""
    directory = tmp_path_factory.mktemp("compressed")
    samples = np.random.default_rng(0).normal(0, 0.003, 12 * RATE).astype(np.float32)
    for onset in ONSETS:
        samples[onset * RATE :][:9600] += 0.4 * np.sin(np.arange(9600) * 0.5)
    for name, (codec, muxer_options, encoder_options) in ENCODINGS.items():
        with av.open(directory / name, "w", container_options=muxer_options) as container:
            stream = container.add_stream(codec, RATE, encoder_options, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return directory


def detect_onsets(path):
    """Return the onset of each detected tone, and the warnings as one string."""
    with warnings.catch_warnings(record=True, action="always") as notes:
        calls = vocalrs.detect(path, band=(3500, 4100))
    return [call.onset for call in calls if call.duration > 0.15], " ".join(
        str(note.message) for note in notes
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODINGS)
def test_read_audio_decodes_an_intact_file_consistently_without_warnings(recordings, name, capfd):
    onsets, notes = detect_onsets(path := recordings / name)
    assert_allclose(onsets, ONSETS, atol=0.03)
    assert not notes
    full_samples = read_audio(path).samples
    assert 0 <= len(full_samples) / RATE - 12 < 0.06
    if name != "a.opus":
        assert_array_equal(np.concatenate([x.samples for x in read_blocks(path)]), full_samples)
        assert_array_equal(read_audio(Call(path, 7, 8)).samples, full_samples[7 * RATE : 8 * RATE])
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_read_audio_matches_libsndfile_on_mp3(recordings):
    path = recordings / "a.mp3"
    assert_allclose(read_audio(path).samples, soundfile.read(path)[0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(1).bytes])
@pytest.mark.parametrize("name", ENCODINGS)
def test_read_audio_reports_damage_and_keeps_later_times(
    recordings, tmp_path, name, filling, capfd
):
    data = (recordings / name).read_bytes()
    start, size = int(0.55 * len(data)), len(data) // 100
    (path := tmp_path / name).write_bytes(data[:start] + filling(size) + data[start + size :])
    onsets, notes = detect_onsets(path)
    assert_allclose(onsets, detect_onsets(recordings / name)[0], atol=0.03)
    assert any(f"damaged from {second}." in notes for second in (5, 6))
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.wv", "a.flac", "a.opus"])
def test_detect_finds_the_calls_of_a_truncated_file(recordings, tmp_path, name):
    data = (recordings / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(0.6 * len(data))])
    onsets, notes = detect_onsets(tmp_path / name)
    assert_allclose(onsets, ONSETS[:3], atol=0.03)
    assert "cut short at " in notes


@pytest.mark.slow
@pytest.mark.parametrize("claimed", [0, 6 * RATE, 24 * RATE])
def test_detect_ignores_a_wrong_length_in_a_flac_header(recordings, tmp_path, claimed):
    data = (recordings / "a.flac").read_bytes()
    (tmp_path / "a.flac").write_bytes(data[:22] + claimed.to_bytes(4) + data[26:])
    onsets, notes = detect_onsets(tmp_path / "a.flac")
    assert_allclose(onsets, ONSETS, atol=0.03)
    assert ("header" in notes) == bool(claimed)


@pytest.mark.slow
def test_detect_reads_joined_mp3_files_without_damage(recordings, tmp_path):
    (tmp_path / "a.mp3").write_bytes(2 * (recordings / "a.mp3").read_bytes())
    onsets, notes = detect_onsets(tmp_path / "a.mp3")
    assert_allclose(onsets, [*ONSETS, *np.add(ONSETS, 12)], atol=0.1)
    assert "damaged" not in notes


def test_detect_identifies_the_format_by_content(recordings, tmp_path):
    assert len(detect_onsets(shutil.copy(recordings / "a.m4a", tmp_path / "phone.mp3"))[0]) == 5


@pytest.mark.parametrize("suffix", UNSUPPORTED_SUFFIXES)
def test_find_sources_warns_of_an_unsupported_format(bird, tmp_path, suffix):
    (tmp_path / f"night{suffix}").write_bytes(b"not read")
    with pytest.warns(VocalrsWarning, match=rf"1 \{suffix} recording \(night.*(WAV|flac)"):
        assert vocalrs.find_sources([tmp_path]) == [bird]


@pytest.mark.parametrize("suffix", UNSUPPORTED_SUFFIXES)
def test_read_audio_explains_how_to_convert_an_unsupported_format(tmp_path, suffix):
    (other := tmp_path / f"night{suffix}").write_bytes(b"not read")
    with pytest.raises(vocalrs.AudioError, match=r"its format is .*(WAV|flac)"):
        read_audio(other)
