"""Reading recordings: formats, damaged headers, channels and time expansion."""

import csv
import shutil
import struct
import tracemalloc
import warnings
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import vocalrs
from support.wav_files import (
    CALL,
    PCM,
    RATE,
    build_chunk,
    build_guano_chunk,
    build_triggered_wav,
    build_wav,
)
from vocalrs import Call, VocalrsError, VocalrsWarning, read_audio, read_blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("container", "subtype", "tolerance"),
    [
        ("WAV", "PCM_U8", 0.01),
        *(("WAV", subtype, 1e-4) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("WAV", "ULAW", 0.02),
        *((container, "PCM_24", 1e-4) for container in ("WAVEX", "RF64", "W64", "FLAC", "AIFF")),
        ("OGG", "VORBIS", 0.1),
        ("MP3", "MPEG_LAYER_III", 0.1),
    ],
)
def test_read_audio_reads_each_format_entirely_by_span_and_by_block(
    tmp_path, container, subtype, tolerance
):
    path = tmp_path / "x.audio"
    soundfile.write(path, CALL, RATE, subtype, format=container)
    assert read_audio(path).sample_rate == RATE
    full = read_audio(path).samples
    assert np.std(full - CALL) < tolerance
    assert_allclose(read_audio(Call(path, 0.1, 0.2)).samples, full[4800:9600], atol=1e-4)
    blocks = list(read_blocks(path, block_length=0.1))
    assert_allclose(np.concatenate([block.samples for block in blocks]), full, atol=1e-4)
    assert_allclose([block.start for block in blocks], 0.1 * np.arange(5))


@pytest.mark.parametrize("rate", [250, 7518, 312_500, 384_002, 1_000_000])
def test_read_audio_is_sample_accurate_at_uncommon_rates(saved, rate):
    audio = read_audio(Call(saved(build_wav(rate=rate)), 20_000 / rate, 21_000 / rate))
    assert audio.sample_rate == rate
    assert_array_equal(audio.samples * 32768, PCM[20_000:21_000])


@pytest.mark.parametrize("size", [0, 2000])
def test_read_audio_reads_past_a_stale_header_with_a_warning(saved, size):
    with pytest.warns(VocalrsWarning, match="loses power"):
        assert_array_equal(read_audio(saved(build_wav(size=size))).samples * 32768, PCM)


def test_read_audio_returns_the_available_samples_of_a_truncated_wav(saved):
    with pytest.warns(VocalrsWarning, match="cut short"):
        audio = read_audio(saved(build_wav()[: 44 + 20_001]))
    assert_array_equal(audio.samples * 32768, PCM[:10_000])
    assert "cut short" in audio.metadata["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        build_wav(riff_error=4),
        build_wav(riff_error=-71),
        build_wav(size=2**32 - 1),
        build_wav(before=build_chunk(b"bext", b"odd", pad=False)),
        build_wav(before=build_chunk(b"bext", b"odd")),
        build_wav(after=build_chunk(b"note", b"odd", pad=False) + build_guano_chunk("Make: x")),
    ],
    ids=range(6),
)
def test_read_audio_accepts_harmless_header_errors_without_a_warning(saved, content):
    with warnings.catch_warnings(action="error"):
        assert_array_equal(read_audio(saved(content)).samples * 32768, PCM)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 bytes"),
        (build_wav(PCM[:0]), "no audio"),
        (bytes(9999), "NUL"),
        (b"<html>", "not audio"),
    ],
    ids=range(4),
)
def test_read_audio_names_the_file_and_cause_if_there_is_no_audio(saved, content, cause):
    with pytest.raises(VocalrsError, match=rf"x\.wav.*{cause}"):
        read_audio(saved(content))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.aiff", "x.w64", "x.mp3"])
def test_read_blocks_warns_of_truncation_in_other_formats(saved, tmp_path, name):
    soundfile.write(tmp_path / name, np.tile(CALL, 5), RATE)
    full = (tmp_path / name).read_bytes()
    with pytest.warns(VocalrsWarning, match="cut short"):
        blocks = list(read_blocks(saved(full[: len(full) // 2], name), block_length=0.3))
    assert 0.5 < sum(block.duration for block in blocks) < 1.5
    assert all(block.duration for block in blocks)


def test_estimate_reports_the_time_of_a_nan_sample(tmp_path):
    soundfile.write(
        tmp_path / "x.wav", np.where(np.arange(9600) == 7200, np.nan, 0.1), RATE, "FLOAT"
    )
    with pytest.raises(VocalrsError, match=r"x\.wav has a NaN or infinite sample at 0\.15"):
        vocalrs.estimate(Call(tmp_path / "x.wav", 0.1, 0.2))


@pytest.fixture
def long_recording(saved):
    """15 hours, over 4 GiB, with a wrapped size field. The silence is sparse on disk."""
    size = 2 * 15 * 3600 * RATE
    path = saved(build_wav(PCM[:0], size=size % 2**32))
    with path.open("r+b") as file:
        file.seek(44 + size - PCM.nbytes)
        file.write(PCM.tobytes())
    return path


def test_read_audio_reads_past_a_wrapped_size_field(long_recording):
    assert_array_equal(read_audio(Call(long_recording, 15 * 3600 - 0.45)).samples * 32768, PCM)


def test_read_audio_recommends_read_blocks_for_a_long_recording(long_recording):
    with pytest.raises(VocalrsError, match="read_blocks"):
        read_audio(long_recording)


@pytest.mark.slow
def test_read_blocks_and_estimate_stream_in_constant_memory(long_recording):
    tracemalloc.start()
    try:
        estimate = vocalrs.estimate(Call(long_recording, 14.5 * 3600), split=True)
        sample_count = sum(
            len(block.samples) for block in read_blocks(Call(long_recording, 14.5 * 3600))
        )
        assert tracemalloc.get_traced_memory()[1] < sample_count * 4 / 2
    finally:
        tracemalloc.stop()
    assert sample_count == 1800 * RATE
    assert_allclose(estimate.spans, [(15 * 3600 - 0.375, 15 * 3600 - 0.075)], atol=0.02)


def test_read_audio_restores_audiomoth_gaps(saved):
    noise = np.random.default_rng(0).normal(20, 130, 25_600)
    path = saved(build_triggered_wav(noise, 750, PCM, 1500, noise))
    start = (234 + 25_600 + 750 * 256) / RATE
    assert_array_equal(read_audio(Call(path, start, start + 0.4)).samples * 32768, PCM[:19_200])
    assert_allclose(vocalrs.estimate(path).spans, [(start + 0.075, start + 0.375)], atol=0.02)


def test_estimate_does_not_use_audiomoth_gaps_as_the_noise_floor(saved):
    noise = np.random.default_rng(0).normal(20, 130, 25_600)
    with pytest.raises(vocalrs.NoCallError):
        vocalrs.estimate(saved(build_triggered_wav(noise, 750, noise, 1500, noise), "noise.wav"))


@pytest.mark.parametrize(("channels", "strongest"), [((0, 1), 1), ((1, -1), 0), ((0.1, 0, 1), 2)])
def test_read_audio_selects_the_strongest_channel_by_default(tmp_path, channels, strongest):
    path = tmp_path / "x.wav"
    soundfile.write(path, np.outer(CALL, channels) + 0.4 * np.equal(channels, 0), RATE, "FLOAT")
    assert next(read_blocks(path)).metadata["channel"] == strongest
    assert vocalrs.estimate(path).to_dict()["channel"] == strongest
    assert read_audio(path, channel=1).metadata["channel"] == 1
    with pytest.raises(VocalrsError, match="no channel 7"):
        vocalrs.estimate(path, channel=7)


def test_estimate_tolerates_clipping(saved):
    clipped = vocalrs.estimate(saved(build_wav((PCM * 6.0).clip(-32768, 32767).astype("<i2"))))
    assert clipped.frame_length == pytest.approx(
        vocalrs.estimate(CALL, RATE).frame_length, rel=0.15
    )


@pytest.mark.parametrize(
    ("metadata", "time_expansion"),
    [
        (build_guano_chunk("TE: 10"), None),
        (build_chunk(b"wamd", struct.pack("<HIH", 0x0F, 2, 10)), None),
        (b"", 10),
    ],
    ids=["guano", "wamd", "option"],
)
def test_estimate_returns_real_units_for_a_time_expanded_file(saved, metadata, time_expansion):
    estimate = vocalrs.estimate(saved(build_wav(after=metadata)), time_expansion=time_expansion)
    unexpanded = vocalrs.estimate(CALL, RATE)
    assert estimate.frame_length == pytest.approx(unexpanded.frame_length / 10, rel=0.05)
    assert estimate.band[0] == pytest.approx(unexpanded.band[0] * 10, rel=0.05)


def test_read_audio_ignores_a_time_expansion_that_is_already_undone(saved):
    with pytest.warns(VocalrsWarning, match="already a real rate"):
        assert (
            read_audio(
                saved(build_wav(rate=384_000, after=build_guano_chunk("TE: 10")))
            ).sample_rate
            == 384_000
        )


def test_read_audio_keeps_the_valid_fields_of_malformed_guano(saved):
    lines = ["Serial:", "Timestamp:2024-04-16 02:24:48.1234567+1:00", "Length: 450.00", "junk"]
    audio = read_audio(
        saved(build_wav(after=build_guano_chunk(*lines, "Loc Position: here", "TE: ", "Make: Ü")))
    )
    zone = timezone(timedelta(hours=1))
    assert audio.metadata["Timestamp"] == datetime(2024, 4, 16, 2, 24, 48, 123456, zone)
    assert (audio.metadata["Make"], audio.duration) == ("Ü", 0.45)
    assert not {"Serial", "Loc Position"} & audio.metadata.keys()


def test_read_audio_drops_an_invalid_guano_timestamp(saved):
    assert (
        "Timestamp"
        not in read_audio(
            saved(build_wav(after=build_guano_chunk("Timestamp: dusk")), "y.wav")
        ).metadata
    )


def test_estimate_many_finds_recordings_and_skips_hidden_entries(bird, tmp_path):
    expected_names = ["a/x.WAV", "b c/x.WAV", "b c/é 蝙蝠.wav"]
    for name in [
        *expected_names,
        "a/._x.wav",
        ".hidden/x.wav",
        "$RECYCLE.BIN/x.wav",
        "a/notes.doc",
    ]:
        (tmp_path / "set" / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(bird, tmp_path / "set" / name)
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    estimate = vocalrs.estimate_many(tmp_path / "set")
    assert [x.contour.file for x in estimate] == [
        tmp_path / "set" / name for name in expected_names
    ]


@given(
    st.lists(st.tuples(st.integers(0, 140), st.integers(0, 255)), max_size=4), st.integers(0, 700)
)
@pytest.mark.slow
def test_read_audio_returns_audio_or_names_the_file_for_a_corrupt_header(
    tmp_path_factory, changes, length
):
    content = bytearray(
        build_wav(
            PCM[5000:5300], before=build_guano_chunk("TE: 10", "Timestamp: 2024-04-16T02:24:48")
        )
    )
    for position, value in changes:
        content[position] = value
    path = tmp_path_factory.mktemp("mangled") / "x.wav"
    path.write_bytes(content[: len(content) - length])
    try:
        with warnings.catch_warnings(action="ignore"):
            assert 0 < read_audio(path).duration < np.inf
    except VocalrsError as error:
        assert "x.wav" in str(error)  # noqa: PT017


@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
def test_read_audio_gives_real_recorder_files_their_rate_and_duration(data):
    with (data / "bat-recorders/files.csv").open() as file:
        for row in csv.DictReader(file):
            audio = read_audio(data / "bat-recorders" / row["file"])
            assert audio.sample_rate == int(row["header_rate_hz"]) * int(row["time_expansion"] or 1)
            assert audio.duration == pytest.approx(float(row["real_duration_s"]), abs=1e-3)
            assert ("Timestamp" in audio.metadata) != row["file"].startswith("Cir")


def test_read_audio_prefers_a_quiet_channel_to_hum_but_not_to_hiss(tmp_path):
    song, syllables = vocalrs.examples.finch_song()
    hum = 0.9 * np.sin(2 * np.pi * 50 * np.arange(len(song.samples)) / song.sample_rate)
    soundfile.write(path := tmp_path / "hum.wav", np.c_[hum, 0.1 * song.samples], 32_000)
    sources = [path, *(vocalrs.Call(path, *syllable) for syllable in syllables)]
    assert {vocalrs.read_audio(source).metadata["channel"] for source in sources} == {1}
    assert len(vocalrs.detect(path)) == 12
    hiss = np.random.default_rng(0).normal(0, 0.1, len(hum))
    soundfile.write(path, np.c_[hiss, 0.1 * song.samples], 32_000)
    assert vocalrs.read_audio(path).metadata["channel"] == 0
