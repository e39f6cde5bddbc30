"""Reading the header of each recording in a file, and choosing its decoder.

A file holds several recordings if files were joined end to end. libsndfile starts faster than
FFmpeg, but it guesses at MP3, trusts a FLAC header, and shifts later times if an Ogg page is lost.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

from ..errors import AudioError
from . import audiomoth, flac, ogg, wavpack
from .demuxing import list_packets
from .formats import UNSUPPORTED_FORMATS
from .metadata import parse_harp_parts
from .recording import open_sound, translate_audio_errors
from .regions import Region, search_file
from .riff import Wave, read_wave
from .tags import convert_tags_to_chunks, get_id3_size

_HEAD_BYTES = 4096
_MP4_SIGNATURE = re.compile(rb"....(ftyp|moov|mdat)", re.DOTALL)
_ELEMENTARY_SIGNATURE = re.compile(rb"ID3|\xff[\xe0-\xff]")
_ELEMENTARY_SUFFIXES = (".mp3", ".mp2", ".aac")
_LIBSNDFILE_SIGNATURES = (b"RIFF", b"riff", b"RF64", b"FORM")
# The first packet of an Ogg stream follows a header of 28 bytes.
_LIBSNDFILE_OGG_CODEC = re.compile(rb".{28}(\x01vorbis|OpusHead)", re.DOTALL)


@dataclass(frozen=True)
class Header:
    """One recording, which occupies `region`. `chunks` is its metadata, as a WAV file holds it."""

    region: Region
    sample_rate: int = 0
    channel_count: int = 0
    frame_count: int = 0
    is_float: bool = False
    notes: tuple[str, ...] = ()
    chunks: dict[bytes, bytes] = field(default_factory=dict)
    wave: Wave | None = None
    runs: tuple[tuple[int, int, int], ...] = ()
    is_in_packets: bool = False


# Reads the header of a recording, given its region.
_HeaderReader = Callable[[Region], Header]


def read_headers(path: Path, scans_gaps: bool, file_state: tuple[int, ...]) -> Iterator[Header]:
    """Yield a header for each joined file. If there are several, an unreadable one has no frames.

    `file_state` is (size, modification time, change time). With `scans_gaps`, a WAV file is scanned
    for AudioMoth gaps even if it is not declared as triggered.
    """
    start, size = 0, file_state[0]
    while not start or start < size:
        region = Region(path, start, size, start > 0)
        with translate_audio_errors(path), region.open() as file:
            next_start, read_header = _identify_format(region, file, scans_gaps, file_state)
        if next_start:
            region = Region(path, start, start + next_start, True)
        try:
            with translate_audio_errors(path):
                header = read_header(region)
        except AudioError:
            if not region.is_partial:
                raise
            header = Header(region)
        yield header
        start = region.end


def _identify_format(
    region: Region, file: BinaryIO, scans_gaps: bool, file_state: object
) -> tuple[int | None, _HeaderReader]:
    """Where a second recording starts in `region`, if any does, and the reader for the first."""
    path, suffix = region.path, region.path.suffix.lower()
    # An MP3 has no header, so it can lose its start and still be read.
    if not any(head := file.read(_HEAD_BYTES)) and (suffix != ".mp3" or not region.size):
        cause = "starts with nothing but NUL bytes" if region.size else "is empty (0 bytes)"
        raise AudioError(f"{path} {cause}; the recorder or the copy failed")
    file.seek(0)
    wave = read_wave(file, region.size)
    if wave and wave.subtype:
        header = _read_wave_header(region, file, wave, scans_gaps)
        return wave.next_start, partial(_set_region, header)
    if suffix in UNSUPPORTED_FORMATS:
        raise AudioError(f"{path} is not read: its format is {UNSUPPORTED_FORMATS[suffix]}")
    if wave:
        return wave.next_start, partial(_read_sound_header, chunks=wave.chunks)
    read_packet_header = partial(_read_packet_header, file_state=file_state)
    if head.startswith(b"OggS"):
        link = ogg.read_link(file)
        is_for_libsndfile = link.is_intact and _LIBSNDFILE_OGG_CODEC.match(head)
        read_header = _read_sound_header if is_for_libsndfile else read_packet_header
        return link.next_start, partial(
            read_header, chunks=link.chunks, is_truncated=link.is_truncated
        )
    file.seek(id3_size := get_id3_size(head))
    if file.read(4) == b"fLaC":
        chunks, audio_start = flac.read_metadata(file)
        info = flac.StreamInfo.from_head(head)
        if not id3_size and flac.is_single_complete_stream(file, info, audio_start, region.size):
            return None, partial(_build_flac_header, info, chunks)
        next_start = search_file(file, flac.STREAM_START, id3_size + 1)
        if next_start and not id3_size:
            with Region(path, region.start, region.start + next_start, True).open() as part:
                if flac.is_single_complete_stream(part, info, audio_start, next_start):
                    return next_start, partial(_build_flac_header, info, chunks)
        return next_start, partial(read_packet_header, chunks=chunks)
    if head.startswith(b"wvpk"):
        later_packets = islice(wavpack.list_blocks(file), 1, None)
        starts = (packet.position for packet in later_packets if not packet.first_sample)
        return next(starts, None), read_packet_header
    if _MP4_SIGNATURE.match(head):
        return _find_second_mp4(file), read_packet_header
    if _ELEMENTARY_SIGNATURE.match(head) or (
        suffix in _ELEMENTARY_SUFFIXES and not head.startswith(_LIBSNDFILE_SIGNATURES)
    ):
        return None, read_packet_header
    return _find_second_container(file, head, region.size), _read_sound_header


def _find_second_mp4(file: BinaryIO) -> int | None:
    """An MP4 file is a sequence of boxes, each after its size, and only its first is `ftyp`."""
    position = file.seek(0)
    while len(box := file.read(16)) == 16:
        if position and box[4:8] == b"ftyp":
            return position
        # A size of 1 is followed by a size of 64 bits.
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if not 8 <= size < 1 << 48:
            break
        position = file.seek(position + size)
    return None


def _find_second_container(file: BinaryIO, head: bytes, size: int) -> int | None:
    """AIFF and W64 files state their size, so a joined file's signature follows at that offset."""
    declared_size = {
        b"FORM": 8 + int.from_bytes(head[4:8]),
        b"riff": int.from_bytes(head[16:24], "little"),
    }.get(head[:4], 0)
    if not 0 < declared_size < size:
        return None
    file.seek(declared_size)
    # Up to 7 bytes of padding may come first.
    padding = file.read(11).find(head[:4])
    return declared_size + padding if padding >= 0 else None


def _set_region(header: Header, region: Region) -> Header:
    return replace(header, region=region) if region.is_partial else header


def _read_wave_header(region: Region, file: BinaryIO, wave: Wave, scans_gaps: bool) -> Header:
    assert wave.subtype
    is_triggered = audiomoth.is_triggered(wave, region.path.stem)
    gaps = audiomoth.find_gaps(file, wave, is_triggered) if scans_gaps or is_triggered else []
    frame_count, runs = _compute_runs(wave, gaps)
    wave.data_start += region.start
    return Header(
        region, wave.sample_rate, wave.channel_count, frame_count,
        not wave.subtype.startswith("PCM"), (*wave.notes, *_describe_duty_cycle(wave)), wave.chunks,
        wave, tuple(runs),
    )  # fmt: skip


def _build_flac_header(info: flac.StreamInfo, chunks: dict[bytes, bytes], region: Region) -> Header:
    return Header(region, info.sample_rate, info.channel_count, info.sample_count, chunks=chunks)


def _read_packet_header(
    region: Region,
    file_state: object,
    chunks: dict[bytes, bytes] | None = None,
    is_truncated: bool = False,
) -> Header:
    packets = list_packets(region, file_state)
    notes = (
        packets.notes
        + _describe_truncation(packets.frame_count, packets.sample_rate) * is_truncated
    )
    chunks = packets.chunks | {name: x for name, x in (chunks or {}).items() if x.strip(b"\0")}
    return Header(
        region, packets.sample_rate, packets.channel_count, packets.frame_count, True, notes,
        chunks, is_in_packets=True,
    )  # fmt: skip


def _read_sound_header(
    region: Region, chunks: dict[bytes, bytes] | None = None, is_truncated: bool = False
) -> Header:
    with open_sound(region) as sound:
        # libsndfile corrects a size that runs past the end of the file, and only logs it.
        sizes = re.findall(r"(?:SSND|data|riff) +: (\d+) \(should be (\d+)\)", sound.extra_info)
        is_truncated |= any(int(declared) > int(actual) + 16 for declared, actual in sizes)
        if chunks is None:
            tags = sound.copy_metadata().items()
            chunks = convert_tags_to_chunks((key.encode(), value.encode()) for key, value in tags)
        notes = _describe_truncation(sound.frames, sound.samplerate) * is_truncated
        is_float = not sound.subtype.startswith("PCM")
        return Header(
            region, sound.samplerate, sound.channels, sound.frames, is_float, notes, chunks
        )


def _describe_truncation(frame_count: int, sample_rate: int) -> tuple[str, ...]:
    return (f"it was cut short at {frame_count / sample_rate:.3f} s",)


def _describe_duty_cycle(wave: Wave) -> Iterator[str]:
    """Yield a note if a HARP recording has duty-cycle gaps."""
    with suppress(ValueError, ZeroDivisionError):
        parts, stored_s = parse_harp_parts(wave.chunks.get(b"harp", b""), wave.channel_count), 0.0
        for (start, size), (next_start, _) in pairwise(parts):
            stored_s += (duration_s := size / wave.frame_bytes / wave.sample_rate)
            if (gap_s := (next_start - start).total_seconds() - duration_s) > 1:
                yield (
                    f"it was recorded on a duty cycle, with a first gap of {gap_s:g} s at"
                    f" {stored_s:g} s; its times leave out the gaps, as an editor's do, so they are"
                    " not clock times"
                )
                return


def _compute_runs(
    wave: Wave, gaps: list[tuple[int, int]]
) -> tuple[int, list[tuple[int, int, int]]]:
    """Return the frame count including gaps, and the value of `Recording.runs`."""
    runs, real_index, stored_index = [], 0, 0
    for marker_index, gap_frames in gaps:
        runs.append((real_index, stored_index, marker_index - stored_index))
        real_index, stored_index = (
            real_index + marker_index - stored_index + gap_frames,
            marker_index + audiomoth.MARKER_SAMPLES,
        )
    # Samples that a metadata chunk overwrote are left out, so they read as silence, not a click.
    valid_frame_count = (wave.data_bytes - wave.overwritten_bytes) // wave.frame_bytes
    runs.append((real_index, stored_index, valid_frame_count - stored_index))
    return real_index + wave.data_bytes // wave.frame_bytes - stored_index, runs
