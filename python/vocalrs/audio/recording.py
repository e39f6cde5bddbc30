"""An opened recording, and the decoding of any range of its frames."""

import io
import os
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.files import describe_os_error
from ..errors import AudioError, warn
from . import audiomoth
from .demuxing import list_packets
from .regions import Region
from .riff import Wave

# No recorder is faster, so a higher product means that the header's rate is already the real one.
MAX_EXPANDED_RATE_HZ = 1_000_000
# Decoding in blocks keeps the encoded bytes in the CPU cache, and lets Ctrl-C interrupt.
_DECODE_BLOCK_SAMPLES = 1 << 19
_READ_AHEAD_FRAMES = 1 << 17
_MAX_CACHED_FILE_SAMPLES = 1 << 22
_MAX_CACHED_SAMPLES = 1 << 26

_thread_state = threading.local()
_cached_decoders: dict[Recording, Callable[[], NDArray[np.float32] | None]] = {}


class _RecentRead(NamedTuple):
    """A thread's most recent read. `frames` is set if it decoded past the requested range."""

    recording: Recording | None
    start_index: int
    end_index: int
    frames: NDArray[np.float32] | None


@dataclass(frozen=True, eq=False)
class Recording:
    """The header and metadata of a recording. Its frame count includes any AudioMoth gaps.

    A frame is one sample of every channel. A real index or time includes the gaps of a triggered
    recording; a stored one omits them, as an audio editor does.
    """

    path: Path
    header_rate: float
    frame_count: int
    channel_count: int
    is_float: bool
    time_expansion: float
    fields: dict[str, Any]
    notes: tuple[str, ...]
    wave: Wave | None
    # (real start index, stored start index, frame count) for each run between gaps.
    runs: tuple[tuple[int, int, int], ...]
    # A cache key: the file's size, modification time and change time.
    file_state: object = None
    is_in_packets: bool = False
    region: Region | None = None
    # For a part of a `JoinedRecording`, the index of its first frame there.
    frame_offset: int = 0

    @property
    def has_gaps(self) -> bool:
        return len(self.runs) > 1

    @property
    def stored_frame_count(self) -> int:
        """The frame count without gaps, as an audio editor shows it."""
        return self.frame_count - (self.runs[-1][0] - self.runs[-1][1] if self.runs else 0)

    def to_real_time(self, time_s: float, time_expansion: float | None) -> float:
        """Convert a stored time, which omits the gaps, to a real time."""
        stored, real = self._run_boundaries
        return self._convert_time(time_s, stored, real, time_expansion)

    def to_stored_time(self, time_s: float, time_expansion: float | None) -> float:
        stored, real = self._run_boundaries
        return self._convert_time(time_s, real, stored, time_expansion)

    @cached_property
    def _run_boundaries(self) -> NDArray[np.float64]:
        """(stored indices, real indices) of both ends of each run. A gap maps onto its marker."""
        ends = [(stored + x, real + x) for real, stored, length in self.runs for x in (0, length)]
        return np.array(ends, float).reshape(-1, 2).T.copy()

    def _convert_time(
        self, time_s: float, from_indices: Any, to_indices: Any, time_expansion: float | None
    ) -> float:
        if not self.has_gaps:
            return time_s
        frame = time_s * (rate := self.get_sample_rate(time_expansion))
        return round(
            float(np.interp(frame, from_indices, to_indices) + max(frame - from_indices[-1], 0))
            / rate,
            12,
        )

    def get_time_expansion(self, requested: float | None) -> float:
        """Return `requested` if it gives a plausible sample rate, or else the metadata's factor."""
        is_plausible = requested and (
            requested <= 1 or requested * self.header_rate <= MAX_EXPANDED_RATE_HZ
        )
        return requested if requested and is_plausible else self.time_expansion

    def get_sample_rate(self, time_expansion: float | None) -> float:
        return self.header_rate * self.get_time_expansion(time_expansion)

    def get_duration(self, time_expansion: float | None) -> float:
        return self.frame_count / self.get_sample_rate(time_expansion)

    def read(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        """Return an array of shape (frame_count, channel_count), shorter if the file is damaged."""
        if (decode_all := _cached_decoders.get(self)) and (frames := decode_all()) is not None:
            return frames[start_index:end_index].copy()
        # Calls are usually read in order, and decoding ahead is faster than seeking to each one.
        recent = getattr(_thread_state, "read", _RecentRead(None, 0, 0, None))
        is_near = recent.recording is self and end_index - start_index <= _READ_AHEAD_FRAMES // 2
        if (
            is_near
            and recent.frames is not None
            and recent.start_index <= start_index <= end_index <= recent.end_index
        ):
            return np.array(
                recent.frames[start_index - recent.start_index : end_index - recent.start_index],
                np.float32,
            )
        _thread_state.read = _RecentRead(self, start_index, end_index, None)
        if (
            is_near
            and recent.start_index - _READ_AHEAD_FRAMES // 2
            <= start_index
            <= recent.end_index + _READ_AHEAD_FRAMES // 2
        ):
            # If the error is past the requested range, the exact read below still succeeds.
            with suppress(AudioError):
                end = min(start_index + _READ_AHEAD_FRAMES, self.frame_count)
                _thread_state.read = _RecentRead(
                    self, start_index, end, frames := self._decode(start_index, end)
                )
                return frames[: end_index - start_index].copy()
        return self._decode(start_index, end_index)

    def read_pcm16(self, start_index: int, end_index: int) -> NDArray[np.int16] | None:
        """Return the raw samples of a mono 16-bit WAV range before any gap, or else `None`."""
        wave = self.wave
        if (
            not wave
            or (wave.subtype, wave.channel_count) != ("PCM_16", 1)
            or end_index > self.runs[0][2]
        ):
            return None
        with translate_audio_errors(self.path):
            data = _read_wave_bytes(self.path, wave, start_index, end_index - start_index)
        return np.frombuffer(data, "<i2") if len(data) == 2 * (end_index - start_index) else None

    def _decode(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        with translate_audio_errors(self.path):
            if self.wave is None:
                return self._decode_compressed(start_index, end_index)
            frames = np.zeros((end_index - start_index, self.channel_count), np.float32)
            run_index = max(bisect_right(self.runs, start_index, key=lambda run: run[0]) - 1, 0)
            for real_start, stored_start, length in self.runs[run_index:]:
                if real_start >= end_index:
                    break
                end, step = (
                    min(end_index, real_start + length),
                    _DECODE_BLOCK_SAMPLES // self.channel_count,
                )
                for start in range(max(start_index, real_start), end, step):
                    part = frames[start - start_index : min(start + step, end) - start_index]
                    _decode_raw(self.path, self.wave, stored_start + start - real_start, part)
            return frames

    def _decode_compressed(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        import soundfile

        assert self.region
        try:
            frames = (
                None if self.is_in_packets else _decode_sound(self.region, start_index, end_index)
            )
        except soundfile.LibsndfileError:
            with self.region.open() as file:
                if file.read(4) != b"fLaC":
                    raise
            # libsndfile stops at a corrupt FLAC frame, so fall back to FFmpeg.
            frames = None
        if frames is None:
            frames = list_packets(self.region, self.file_state).read(
                start_index, end_index, self.frame_offset
            )
        if self.channel_count == 1 and any(audiomoth.find_markers(frames[:, 0], 2**-15)):
            warn(
                f"{self.path}: it is a triggered AudioMoth recording, and its times leave out the"
                " gaps; convert it to 16-bit WAV to restore them"
            )
        return frames


@dataclass(frozen=True, eq=False)
class JoinedRecording(Recording):
    """Files of one format that were joined end to end. Each of `parts` has its own headers."""

    parts: tuple[Recording, ...] = ()

    def _decode(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        frames = np.zeros((end_index - start_index, self.channel_count), np.float32)
        part_index = bisect_right(self.parts, start_index, key=lambda part: part.frame_offset) - 1
        for part in self.parts[part_index:]:
            if (offset := part.frame_offset) >= end_index:
                break
            start = max(start_index, offset)
            decoded = part._decode(start - offset, min(end_index - offset, part.frame_count))
            frames[start - start_index :][: len(decoded)] = decoded
        return frames


@contextmanager
def cache_recordings(recordings: Iterable[Recording]) -> Iterator[None]:
    """Within the context, decode each short compressed recording once, on its first read."""

    def decode(recording: Recording) -> NDArray[np.float32] | None:
        with suppress(AudioError):
            return recording._decode(0, recording.frame_count)
        return None

    cached, remaining_samples = [], _MAX_CACHED_SAMPLES
    for recording in recordings:
        sample_count = recording.frame_count * recording.channel_count
        if recording.wave is None and sample_count <= min(
            _MAX_CACHED_FILE_SAMPLES, remaining_samples
        ):
            cached.append(recording)
            remaining_samples -= sample_count
    _cached_decoders.update({recording: cache(partial(decode, recording)) for recording in cached})
    try:
        yield
    finally:
        for recording in cached:
            _cached_decoders.pop(recording, None)


@contextmanager
def translate_audio_errors(path: Path) -> Iterator[None]:
    """Convert operating system and libsndfile errors to an `AudioError` that names `path`."""
    import soundfile

    try:
        yield
    except OSError as error:
        raise AudioError(f"cannot read {path}: {describe_os_error(error)}") from error
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{path} is damaged, or is not audio: {error.error_string}") from error


@contextmanager
def open_sound(region: Region) -> Iterator[Any]:
    import soundfile

    if region.is_partial:
        with region.open() as file, soundfile.SoundFile(file) as sound:
            yield sound
    else:
        name = os.fspath(region.path) if os.name == "nt" else os.fsencode(region.path)
        with soundfile.SoundFile(name) as sound:
            yield sound


def _decode_sound(region: Region, start_index: int, end_index: int) -> NDArray[np.float32]:
    with open_sound(region) as sound:
        if start_index:
            sound.seek(start_index)
        frames = np.empty((end_index - start_index, sound.channels), np.float32)
        step = _DECODE_BLOCK_SAMPLES // sound.channels
        for start in range(0, len(frames), step):
            part = frames[start : start + step]
            if (frame_count := sound.buffer_read_into(part, "float32")) < len(part):
                return frames[: start + frame_count]
        return frames


def _read_wave_bytes(path: Path, wave: Wave, start_index: int, frame_count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(wave.data_start + start_index * wave.frame_bytes)
        return file.read(frame_count * wave.frame_bytes)


def _decode_raw(path: Path, wave: Wave, start_index: int, out: NDArray[np.float32]) -> None:
    """Decode WAV frames into `out`. soundfile gets raw samples, as the header may be wrong."""
    data = _read_wave_bytes(path, wave, start_index, len(out))
    if wave.subtype == "PCM_16":
        # The most common format. NumPy converts it faster than soundfile, and releases the GIL.
        frame_count = len(data) // wave.frame_bytes
        out[:frame_count] = np.frombuffer(data, "<i2", frame_count * wave.channel_count).reshape(
            -1, wave.channel_count
        )
        out *= np.float32(2**-15)
        return

    import soundfile

    layout = {
        "samplerate": wave.sample_rate,
        "channels": wave.channel_count,
        "subtype": wave.subtype,
    }
    soundfile.read(io.BytesIO(data), out=out, format="RAW", endian="LITTLE", **layout)
