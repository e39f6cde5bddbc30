"""Files that were joined end to end or lost bytes, and the tags of files that are not WAV."""

import struct
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from support.encoded_audio import (
    FFMPEG_FORMATS,
    LIBSNDFILE_FORMATS,
    SAMPLE_RATE,
    encode_audio,
    find_tone_onsets,
    read_with_notes,
    synthesize_tones,
)
from vocalrs import AudioError, Call, VocalrsError, read_audio, read_blocks

ALL_NAMES = [*FFMPEG_FORMATS, *LIBSNDFILE_FORMATS]
ELEMENTARY_NAMES = ["a.mp3", "no-xing.mp3", "a.mp2", "a.aac"]
LOSSLESS_NAMES = ["a.flac", "flac.ogg", "a.wv", "a.wav", "a.aiff", "a.w64"]
AUDIOMOTH_COMMENT = "Recorded at 12:00:00 01/06/2024 (UTC+10) by AudioMoth 24F319055FDF2F5B"
AUDIOMOTH_TIME = datetime.fromisoformat("2024-06-01T12:00:00+10:00")
GUANO = "GUANO|Version: 1.0\nTimestamp: 2024-06-01T12:00:00+10:00\nMake: Acme\n"


@pytest.mark.slow
@pytest.mark.parametrize("part_count", [2, 7])
@pytest.mark.parametrize("name", ALL_NAMES)
def test_read_audio_returns_every_joined_part_without_notes(name, part_count, saved, capfd):
    part = encode_audio(name, synthesize_tones(2, [1]))
    audio, notes = read_with_notes(saved(part * part_count, name))
    # An elementary stream keeps each encoder's padding, as it does in an editor.
    intervals = np.diff(find_tone_onsets(audio))
    assert_allclose(
        intervals, [2] * (part_count - 1), atol=0.07 if name in ELEMENTARY_NAMES else 0.002
    )
    assert (notes, capfd.readouterr().err) == ("", "")


@settings(max_examples=40)
@given(
    st.sampled_from(LOSSLESS_NAMES),
    st.lists(
        st.tuples(st.sampled_from([0.05, 1, 3]), st.sampled_from([0, 1, 30])),
        min_size=2,
        max_size=5,
    ),
)
@pytest.mark.slow
def test_read_blocks_returns_the_exact_samples_of_joined_parts(tmp_path_factory, name, shapes):
    parts = [gain * synthesize_tones(length_s, seed=i) for i, (length_s, gain) in enumerate(shapes)]
    path = tmp_path_factory.mktemp("joined") / name
    path.write_bytes(b"".join(encode_audio(name, part) for part in parts))
    blocks = [block.samples for block in read_blocks(path, block_length=0.7)]
    assert_array_equal(np.concatenate(blocks), np.concatenate(parts))


@pytest.mark.slow
@pytest.mark.parametrize("part_count", range(2, 20, 3))
def test_read_audio_finds_flac_parts_of_equal_duration(part_count, saved):
    parts = [synthesize_tones(2, [1], seed) for seed in range(part_count)]
    path = saved(b"".join(encode_audio("a.flac", part) for part in parts), "a.flac")
    assert_array_equal(read_audio(path).samples, np.concatenate(parts))
    assert_array_equal(
        read_audio(Call(path, 1.5, 2.5)).samples, np.concatenate(parts)[72_000:120_000]
    )


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"sample_rate": 24_000}, {"channel_count": 2}])
@pytest.mark.parametrize("name", ALL_NAMES)
def test_read_audio_rejects_parts_of_different_formats(name, change, saved):
    content = encode_audio(name, synthesize_tones(6)) + encode_audio(
        name, synthesize_tones(0.5), **change
    )
    with pytest.raises(AudioError, match=r"joins recordings .* 1 channel at 48000 Hz until 6\.0"):
        read_audio(saved(content, name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.wv", "a.mp3"])
def test_read_audio_keeps_the_part_after_a_truncated_one(name, saved):
    part = encode_audio(name, synthesize_tones(6, [1]))
    audio, notes = read_with_notes(saved(part[: int(0.62 * len(part))] + part, name))
    assert len(onsets := find_tone_onsets(audio)) == 2
    assert len(audio.samples) / SAMPLE_RATE - onsets[1] == pytest.approx(5, abs=0.06)
    assert "cut short" in notes


def test_read_audio_notes_a_part_without_audio(saved):
    part = encode_audio("a.flac", synthesize_tones(2))
    audio, notes = read_with_notes(saved(part + part[:60] + part, "a.flac"))
    assert len(audio.samples) == 4 * SAMPLE_RATE
    assert "part 2, whose times count from 2.000 s: no audio could be read" in notes


@pytest.mark.slow
def test_read_audio_skips_tags_between_joined_mp3_files(saved):
    part = encode_audio("a.mp3", synthesize_tones(2, [1]))
    # The tag's content is valid MP3 frames, as a picture's bytes may be by chance.
    id3v2, id3v1 = b"ID3\3\0\0\0\0\x20\0" + part[-4096:], b"TAG" + bytes(125)
    audio, notes = read_with_notes(saved(part + id3v1 + id3v2 + part, "tagged.mp3"))
    assert_array_equal(audio.samples, read_audio(saved(2 * part, "plain.mp3")).samples)
    assert notes == ""


def test_read_audio_decodes_flac_in_ogg_exactly(saved):
    samples = synthesize_tones(7, [1, 6])
    assert_array_equal(
        read_audio(saved(encode_audio("flac.ogg", samples), "a.ogg")).samples, samples
    )


@pytest.mark.slow
@pytest.mark.parametrize("channel_count", [1, 4])
@pytest.mark.parametrize("missing_bytes", [1, 200, 30_000])
def test_read_audio_keeps_times_after_bytes_missing_from_wavpack(
    missing_bytes, channel_count, saved
):
    samples = synthesize_tones(8, [1, 7])
    content = encode_audio("a.wv", samples, channel_count=channel_count)
    start = int(0.4 * len(content))
    audio, notes = read_with_notes(
        saved(content[:start] + content[start + missing_bytes :], "a.wv")
    )
    assert_array_equal(audio.samples[5 * SAMPLE_RATE :], samples[5 * SAMPLE_RATE :])
    assert "damaged from 3." in notes
    assert "cut short" not in notes


@pytest.mark.slow
@pytest.mark.parametrize("missing_bytes", [1, 77, 1001, 20_003])
@pytest.mark.parametrize("name", ELEMENTARY_NAMES)
def test_read_audio_notes_early_times_after_missing_bytes(name, missing_bytes, saved):
    content = encode_audio(name, synthesize_tones(8, [1, 7]))
    start = int(0.3 * len(content))
    audio, notes = read_with_notes(saved(content[:start] + content[start + missing_bytes :], name))
    error_s = np.diff(find_tone_onsets(audio)).item() - 6
    assert "damaged from 2." in notes
    assert "later times may be early" in notes or (name == "a.mp3" and abs(error_s) < 0.001)


@settings(max_examples=150)
@given(st.sampled_from(ALL_NAMES), st.floats(0, 1), st.integers(0, 3000), st.binary(max_size=40))
@pytest.mark.slow
def test_read_audio_raises_only_vocalrs_errors_on_damage(
    tmp_path_factory, name, fraction, deleted_count, inserted
):
    content = 2 * encode_audio(name, synthesize_tones(0.3))
    start = int(fraction * len(content))
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes(content[:start] + inserted + content[start + deleted_count :])
    try:
        audio, _ = read_with_notes(path)
    except VocalrsError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert np.isfinite(audio.samples).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key"),
    [
        *((name, "comment") for name in ("a.flac", "a.ogg", "a.m4a", "a.mp3", "a.wv", "a.aiff")),
        *((name, "ANY_KEY") for name in ("a.flac", "a.opus", "flac.ogg", "a.mp3")),
    ],
)
def test_read_audio_takes_the_audiomoth_time_from_any_tag(name, key, saved):
    content = encode_audio(name, synthesize_tones(1), tags={key: AUDIOMOTH_COMMENT})
    timestamp = read_audio(saved(content, name)).metadata["Timestamp"]
    assert timestamp.isoformat() == AUDIOMOTH_TIME.isoformat()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.mp3", "a.wv"])
def test_read_audio_takes_guano_from_a_tag(name, saved):
    content = encode_audio(name, synthesize_tones(1), tags={"GUANO": GUANO})
    metadata = read_audio(saved(content, name)).metadata
    assert (metadata["Timestamp"], metadata["Make"]) == (AUDIOMOTH_TIME, "Acme")


@pytest.mark.parametrize(
    ("chunk_id", "text"), [(b"guan", GUANO), (b"LIST", f"INFOICMT\0\0\0\0{AUDIOMOTH_COMMENT}")]
)
def test_read_audio_takes_foreign_riff_chunks_from_flac(chunk_id, text, saved):
    content = encode_audio("a.flac", synthesize_tones(1))
    body = b"riff" + chunk_id + struct.pack("<I", len(text)) + text.encode()
    # An APPLICATION block, after the 42 bytes of the marker and STREAMINFO.
    content = content[:42] + b"\2" + len(body).to_bytes(3) + body + content[42:]
    assert read_audio(saved(content, "a.flac")).metadata["Timestamp"] == AUDIOMOTH_TIME
