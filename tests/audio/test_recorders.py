"""What recorders write beside the audio: gaps, clock times and time expansion."""

import struct

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from support.wav_files import (
    PCM,
    RATE,
    build_chunk,
    build_guano_chunk,
    build_triggered_wav,
    build_wav,
)
from vocalrs import Call, VocalrsWarning, load_calls, read_audio, save_calls
from vocalrs.audio import get_start_time, open_recording

NOISE = np.random.default_rng(0).normal(20, 130, 25_600)
TRIGGERED = build_triggered_wav(NOISE, 750, PCM, 1500, NOISE)
# An editor shows one marker block in place of the 750 silent blocks.
STORED_START_S, REAL_START_S = ((234 + 25_600 + blocks * 256) / RATE for blocks in (1, 750))


def test_load_calls_and_save_calls_convert_editor_times_across_gaps(saved, tmp_path):
    saved(TRIGGERED)
    (call,) = load_calls(
        saved(f"{STORED_START_S + 0.1}\t{STORED_START_S + 0.3}\ta\n".encode(), "x.txt")
    )
    assert (call.onset, call.offset) == pytest.approx((REAL_START_S + 0.1, REAL_START_S + 0.3))
    for name in ("out.selections.txt", "x.labels.txt", "x.TextGrid"):
        save_calls([call], table := tmp_path / name)
        assert f"{STORED_START_S + 0.1:.9f}"[:6] in table.read_text()
        assert load_calls(table)[0].onset == pytest.approx(call.onset)
    save_calls([call], table := tmp_path / "out.csv")
    assert f"{REAL_START_S + 0.1:.9f}"[:6] in table.read_text()


def test_read_audio_finds_gaps_after_a_header_is_rewritten(saved):
    samples = np.frombuffer(TRIGGERED[44:], "<i2")
    rewritten = saved(
        build_wav(samples, before=build_guano_chunk("Note: checked"), after=b""), "rewritten.wav"
    )
    assert_array_equal(read_audio(rewritten).samples, read_audio(saved(TRIGGERED)).samples)


def test_read_audio_warns_of_gaps_in_flac(tmp_path):
    samples = np.frombuffer(TRIGGERED[44:], "<i2")
    soundfile.write(tmp_path / "x.flac", samples, RATE)
    with pytest.warns(VocalrsWarning, match="triggered AudioMoth"):
        read_audio(tmp_path / "x.flac")


def test_save_calls_uses_the_stored_duration_of_a_real_triggered_file(data, tmp_path):
    path = data / "bat-recorders" / "Audiomoth.WAV"
    save_calls([Call(path, label="all")], table := tmp_path / "all.txt")
    assert float(table.read_text().split()[1]) == pytest.approx(soundfile.info(path).duration)


@pytest.mark.parametrize("block", [0, 1, 4])
def test_read_audio_ignores_a_wrong_block_size(saved, block):
    path = saved(build_wav()[:32] + struct.pack("<H", block) + build_wav()[34:])
    assert_array_equal(read_audio(path).samples * 32768, PCM)


def test_read_audio_parses_a_decimal_guano_time_expansion(saved):
    assert (
        read_audio(saved(build_wav(after=build_guano_chunk("TE:10.00")))).sample_rate == 10 * RATE
    )


def test_read_audio_trusts_the_header_over_inconsistent_guano(saved):
    inconsistent = saved(
        build_wav(rate=96_000, after=build_guano_chunk("TE:10", "Samplerate:96000")), "odd.wav"
    )
    with pytest.warns(VocalrsWarning, match="the header was trusted"):
        assert read_audio(inconsistent).sample_rate == 96_000


def test_read_audio_warns_of_a_harp_duty_cycle(saved):
    parts = [
        struct.pack("<6BH4xI16x", 23, 4, 11, 12, minute, 0, 0, len(PCM)) for minute in (10, 15)
    ]
    with pytest.warns(VocalrsWarning, match="duty cycle"):
        audio = read_audio(
            saved(build_wav(before=build_chunk(b"harp", bytes(56) + b"".join(parts))))
        )
    assert audio.metadata["Timestamp"].isoformat() == "2023-04-11T12:10:00+00:00"


@pytest.mark.parametrize(
    ("name", "comment", "zone"),
    [
        ("20230411T121029+1000_REC", "", "+10:00"),
        ("20230411T121029Z", "", "+00:00"),
        ("S1_20230411_121029(-0500)", "", "-05:00"),
        ("20230411_121029-0001", "", ""),
        ("site_230411_121029", "", ""),
        ("67129367.230411121029", "", ""),
        ("20230411_121029", "Recorded at 12:10:29 11/04/2023 (UTC-5) by AudioMoth", "-05:00"),
        ("64354E35", "Recorded at 12:10:29 11/04/2023 (UTC+5:30) by AudioMoth", "+05:30"),
    ],
)
def test_get_start_time_keeps_the_time_zone(saved, name, comment, zone):
    path = saved(
        build_wav(before=build_chunk(b"LIST", b"INFO" + build_chunk(b"ICMT", comment.encode())))
    )
    time = get_start_time(open_recording(path).fields, name)
    assert time.isoformat() == f"2023-04-11T12:10:29{zone}"
