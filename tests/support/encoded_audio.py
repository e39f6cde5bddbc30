"""Encoding test recordings in compressed formats, and reading them back with their notes."""

import io
import warnings

import av
import numpy as np
import soundfile

import vocalrs

SAMPLE_RATE = 48_000
# By file name: FFmpeg's format, its codec, and the muxer's options.
FFMPEG_FORMATS = {
    "a.mp3": ("mp3", "libmp3lame", {}),
    "no-xing.mp3": ("mp3", "libmp3lame", {"write_xing": "0"}),
    "a.mp2": ("mp2", "mp2", {}),
    "a.aac": ("adts", "aac", {}),
    "a.m4a": ("ipod", "aac", {}),
    "a.wv": ("wv", "wavpack", {}),
    "a.flac": ("flac", "flac", {}),
    "flac.ogg": ("ogg", "flac", {}),
    "a.opus": ("opus", "libopus", {}),
}
LIBSNDFILE_FORMATS = {"a.wav": "WAV", "a.aiff": "AIFF", "a.w64": "W64", "a.ogg": "OGG"}


def synthesize_tones(duration_s, onsets_s=(), seed=0):
    """Noise with a tone of 0.2 s from each onset, on 16-bit levels."""
    samples = np.random.default_rng(seed).normal(0, 0.003, round(duration_s * SAMPLE_RATE))
    for onset_s in onsets_s:
        samples[round(onset_s * SAMPLE_RATE) :][:9600] += 0.4 * np.sin(np.arange(9600) * 0.5)
    return np.float32(np.round(samples * 2**15) / 2**15)


def encode_audio(name, samples, sample_rate=SAMPLE_RATE, channel_count=1, tags=None):
    output, channels = io.BytesIO(), np.tile(samples, (channel_count, 1))
    if name in LIBSNDFILE_FORMATS:
        layout = {"format": LIBSNDFILE_FORMATS[name]}
        with soundfile.SoundFile(output, "w", sample_rate, channel_count, **layout) as sound:
            for key, value in (tags or {}).items():
                setattr(sound, key, value)
            sound.write(channels.T if name == "a.ogg" else np.int16(channels.T * 2**15))
        return output.getvalue()
    format_name, codec, options = FFMPEG_FORMATS[name]
    layout = {1: "mono", 2: "stereo", 4: "quad"}[channel_count]
    with av.open(output, "w", format_name, container_options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, sample_rate, layout=layout)
        if codec == "wavpack":
            stream.format = "s16p"
        frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
        frame.sample_rate, frame.pts = sample_rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return output.getvalue()


def read_with_notes(path):
    with warnings.catch_warnings(record=True, action="always") as notes:
        audio = vocalrs.read_audio(path)
    return audio, " ".join(str(note.message) for note in notes)


def find_tone_onsets(audio):
    loud_times = np.flatnonzero(np.abs(audio.samples) > 0.2) / audio.sample_rate
    return loud_times[np.diff(loud_times, prepend=-1) > 0.3]
