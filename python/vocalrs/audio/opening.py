"""Opening a recording: its actual length, sample rate and metadata, cached by file state."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.files import describe_os_error
from ..errors import AudioError
from .arrays import ArrayFile, compute_digest
from .demuxing import MAX_NOTE_COUNT, build_format_change_error
from .elementary import AudioFormat
from .headers import Header, read_headers
from .metadata import parse_recorder_fields
from .recording import MAX_EXPANDED_RATE_HZ, JoinedRecording, Recording, cache_recordings

MAX_CHANNEL_COUNT = 256
_UNKNOWN_LENGTH = 2**63 - 1
# If the metadata is inconsistent, an expanded rate over that of any common recorder is rejected.
_MAX_COMMON_RATE_HZ = 768_000


class _ArrayRecording(Recording):
    def read(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        assert isinstance(self.path, ArrayFile)
        if (audio := self.path.audio) is None or compute_digest(audio) != self.path.digest:
            raise AudioError("the array has changed since its calls were found; find them again")
        leading_frames = self.frame_count - len(audio.samples)
        frames = np.zeros((end_index - start_index, 1), np.float32)
        frames[max(leading_frames - start_index, 0) :, 0] = audio.samples[
            max(start_index - leading_frames, 0) : max(end_index - leading_frames, 0)
        ]
        return frames


def open_recording(path: Path) -> Recording:
    return _open_recording(path, True)


def read_recording_header(path: Path) -> Recording:
    """Open a recording for its metadata and length. Only a declared triggered file is scanned."""
    return _open_recording(path, False)


def _open_recording(path: Path, scans_gaps: bool) -> Recording:
    if isinstance(path, ArrayFile) and (audio := path.audio):
        frame_count = round(audio.start * audio.sample_rate) + len(audio.samples)
        return _ArrayRecording(path, audio.sample_rate, frame_count, 1, True, 1, {}, (), None, ())
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        raise AudioError(f"cannot read {path}: {cause}") from error
    return _load_recording(path, scans_gaps, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def cache_decoded_audio(paths: Iterable[Path]) -> AbstractContextManager[None]:
    """Cache short compressed recordings in memory, for a job that reads them repeatedly."""
    return cache_recordings(map(open_recording, dict.fromkeys(paths)))


@lru_cache(maxsize=2048)
def _load_recording(path: Path, scans_gaps: bool, *file_state: int) -> Recording:
    headers = list(read_headers(path, scans_gaps, file_state))
    if len(headers) == 1 or not any(header.frame_count for header in headers):
        return _build_recording(headers[0], file_state, 0)

    parts, notes, frame_count = list[Recording](), list[str](), 0
    for part_number, header in enumerate(headers, 1):
        start_s = frame_count / parts[0].get_sample_rate(None) if parts else 0
        prefix = f"in joined part {part_number}, whose times count from {start_s:.3f} s"
        if not header.frame_count:
            notes.append(f"{prefix}: no audio could be read, so later times may be early")
            continue
        parts.append(part := _build_recording(header, file_state, frame_count))
        formats = [
            AudioFormat(round(x.get_sample_rate(None)), x.channel_count) for x in (parts[0], part)
        ]
        if formats[0] != formats[1]:
            raise build_format_change_error(path, start_s, *formats)
        notes += (f"{prefix}: {note}" for note in part.notes)
        frame_count += part.frame_count
    first = parts[0]
    return JoinedRecording(
        path, first.header_rate, frame_count, first.channel_count, any(x.is_float for x in parts),
        first.time_expansion, first.fields, tuple(notes[:MAX_NOTE_COUNT]), None, (), file_state,
        parts=tuple(parts),
    )  # fmt: skip


def _build_recording(header: Header, file_state: object, frame_offset: int) -> Recording:
    path, rate, channel_count = header.region.path, header.sample_rate, header.channel_count
    if not header.frame_count:
        raise AudioError(f"{path} is empty: it has a header but no audio")
    if header.frame_count == _UNKNOWN_LENGTH:
        raise AudioError(f"{path} was never finished, and does not state its length; re-encode it")
    if not (0 < rate < 2**31 and channel_count <= MAX_CHANNEL_COUNT):
        raise AudioError(
            f"{path} is damaged: its header claims {channel_count} channels at {rate} Hz"
        )
    fields, notes = parse_recorder_fields(header.chunks, channel_count), list(header.notes)
    expansion = _resolve_time_expansion(rate, fields, notes)
    return Recording(
        path, rate, header.frame_count, channel_count, header.is_float, expansion, fields,
        tuple(notes), header.wave, header.runs, file_state, header.is_in_packets, header.region,
        frame_offset,
    )  # fmt: skip


def _resolve_time_expansion(header_rate: int, fields: dict[str, Any], notes: list[str]) -> float:
    """Return the time expansion, and append any inconsistency to `notes`.

    GUANO's `Samplerate` should equal `header_rate * TE`.
    """
    declared_expansion, declared_rate = max(fields.get("TE", 1), 1), fields.get("Samplerate")
    is_inconsistent = (
        isinstance(declared_rate, int)
        and declared_rate > 0
        and abs(declared_rate - header_rate * declared_expansion) > 0.01 * declared_rate
    )
    if declared_expansion > 1 and header_rate * declared_expansion > (
        _MAX_COMMON_RATE_HZ if is_inconsistent else MAX_EXPANDED_RATE_HZ
    ):
        notes.append(
            f"its metadata says time expansion x{declared_expansion}, but {header_rate} Hz is"
            " already a real rate, so the header was trusted"
        )
        return 1
    if is_inconsistent:
        notes.append(
            f"its metadata gives a Samplerate of {declared_rate} Hz, but its header's {header_rate}"
            f" Hz and a time expansion of x{declared_expansion} were trusted; time_expansion"
            " (--time-expansion) changes that"
        )
    return int(declared_expansion)
