"""`detect` on a 96-minute MP3, against one plain decode plus `detect` on the same sound as WAV."""

import tempfile
from collections import deque
from pathlib import Path

import av
import numpy as np
import soundfile

import vocalrs
from report import print_table, time_jobs

RATE = 32_000
MINUTES = 96


def write_recordings(directory: Path) -> tuple[Path, Path]:
    """The MP3 has no header that states its length, as when a recorder's parts are joined."""
    songs = [vocalrs.examples.finch_song(seed)[0].samples for seed in range(30)]
    minute = np.resize(np.concatenate(songs), (1, 60 * RATE)).astype(np.float32)
    plain = {"write_xing": "0", "id3v2_version": "0"}
    with av.open(mp3 := directory / "a.mp3", "w", container_options=plain) as container:
        stream = container.add_stream("libmp3lame", RATE, layout="mono")
        (frame := av.AudioFrame.from_ndarray(minute, "flt", "mono")).sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    mp3.write_bytes(mp3.read_bytes() * MINUTES)
    with soundfile.SoundFile(wav := directory / "a.wav", "w", RATE, 1) as file:
        for block in vocalrs.read_blocks(mp3):
            file.write(block.samples)
    return mp3, wav


def decode_file(path: Path) -> None:
    with av.open(path) as container:
        deque((frame.to_ndarray() for frame in container.decode()), 0)


def detect_file(path: Path) -> None:
    # Nothing that was learnt of the file may be kept from the last round.
    path.touch()
    vocalrs.detect(path, jobs=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        mp3, wav = write_recordings(Path(directory))
        jobs = lambda: decode_file(mp3), lambda: soundfile.read(mp3, dtype="float32")
        *plain, ours, on_wav = time_jobs(
            *jobs, lambda: detect_file(mp3), lambda: detect_file(wav), rounds=3
        )
    header = ["FFmpeg decodes", "libsndfile decodes", "detect, MP3", "detect, WAV", "ratio"]
    print_table(
        "Seconds on one core", header, [[*plain, ours, on_wav, ours / (min(plain) + on_wav)]]
    )
