"""Reading one annotation file of any format into validated calls."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from .._base.files import describe_os_error
from .._base.label_checksums import normalise_text
from .._base.options.configs import SourceConfig
from .._base.units import format_count
from ..audio import (
    AUDIO_SUFFIXES,
    Recording,
    compute_frame_range,
    open_recording,
    read_recording_header,
)
from ..audio.reader import MAX_OVERRUN_S
from ..calls import Call
from ..errors import AudioError, OptionError, TableError, warn
from . import audacity, bulk, delimited, mlf, raven, textgrid, workbook
from .call_columns import CallColumns
from .dialects import UNSUPPORTED_TABLE_FORMATS
from .locating import Locator
from .parsed_table import NotATableError, ParsedRow, ParsedTable

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".textgrid", *workbook.SUFFIXES)
# Larger tables are rejected.
MAX_TABLE_BYTES = 500_000_000
# A CSV file over this size is tried with the vectorised reader first.
_MIN_BULK_BYTES = 10_000


@dataclass(frozen=True, eq=False)
class LabelTable:
    """A table's calls. `contents` has its problems and metadata."""

    path: Path
    call_data: list[Call] | CallColumns
    contents: ParsedTable

    @cached_property
    def calls(self) -> list[Call]:
        return (
            self.call_data.to_calls() if isinstance(self.call_data, CallColumns) else self.call_data
        )

    @classmethod
    def read(cls, path: Path, locator: Locator, config: SourceConfig) -> LabelTable:
        calls: list[Call] | CallColumns
        is_large = (
            path.suffix.lower() == ".csv"
            and _MIN_BULK_BYTES < _get_file_size(path) <= MAX_TABLE_BYTES
        )
        build_calls = partial(
            _build_calls, table=path, locator=locator, expansion=config.time_expansion
        )
        if is_large and (bulk_result := bulk.read_large_csv(path, config, build_calls)):
            calls, contents = bulk_result
        else:
            calls = list(build_calls(contents := _parse_table(path, config)).values())
        for description, row_count in (+contents.skipped).items():
            noun, _, qualifier = description.partition(" ")
            warn(f"{path}: skipped {format_count(row_count, noun)} {qualifier}".rstrip())
        for note in contents.notes:
            warn(f"{path}: {note}")
        return cls(path, calls, contents)


def is_table(path: Path) -> bool:
    suffixes = (*TABLE_SUFFIXES, *mlf.SUFFIXES, *UNSUPPORTED_TABLE_FORMATS)
    return path.suffix.lower() in suffixes and not path.is_dir()


def has_manual_labels(table: Path) -> bool:
    with suppress(TableError):
        return any(
            entry.status != "predicted" for entry in _parse_table(table, SourceConfig()).entries
        )
    return False


def compute_table_digest(table: Path) -> bytes:
    """Hash the table's bytes, ignoring carriage returns."""
    return hashlib.blake2b(table.read_bytes().replace(b"\r", b""), digest_size=16).digest()


def compute_table_token(table: Path, content_digest: bytes, directory: Path) -> str:
    """Return the token by which a correction in `directory` identifies `table` and its contents."""
    name = os.fsencode(Path(os.path.relpath(table, directory)).as_posix())
    return hashlib.blake2b(name + content_digest, digest_size=5).hexdigest()


def _parse_table(table: Path, config: SourceConfig) -> ParsedTable:
    """Detect the table's format, and parse it."""
    suffix = table.suffix.lower()
    if suffix in mlf.SUFFIXES:
        return mlf.read_htk_labels(table)
    if suffix in AUDIO_SUFFIXES:
        raise TableError("it is a recording; pass its table of calls, or its directory")
    try:
        if (size := table.stat().st_size) > MAX_TABLE_BYTES:
            raise TableError(f"it is over the limit of {MAX_TABLE_BYTES:,} bytes; split it")
        if not size:
            warn(f"{table} is empty (0 bytes), so it gives no calls")
            return ParsedTable(is_list=True)
        _check_format_supported(suffix)
        if suffix in workbook.SUFFIXES:
            return workbook.read_workbook(table, config)
    except OSError as error:
        raise TableError(describe_os_error(error)) from error
    text = read_table_text(table)
    if textgrid.is_textgrid(text):
        return textgrid.parse_textgrid(text, config.tier, table)
    try:
        return delimited.parse_delimited(text, config)
    except NotATableError:
        if suffix == ".txt" and audacity.is_label_track(text):
            return audacity.parse_label_track(text)
        _check_format_supported(
            {"{": ".json", "[": ".json", "<": ".xml"}.get(text.lstrip()[:1], "")
        )
        raise


def _check_format_supported(suffix: str) -> None:
    if suffix in UNSUPPORTED_TABLE_FORMATS:
        raise NotATableError(
            f"its format is {UNSUPPORTED_TABLE_FORMATS[suffix]}. Tables are read as CSV, Excel,"
            " Raven, Audacity or TextGrid files"
        )


def _get_file_size(table: Path) -> int:
    with suppress(OSError):
        return table.stat().st_size
    return 0


def read_table_text(table: Path) -> str:
    """Read a table as text, detecting its encoding."""
    import ftfy

    try:
        text, encoding = ftfy.guess_bytes(table.read_bytes())
    except OSError as error:
        raise TableError(describe_os_error(error)) from error
    except UnicodeError:
        text, encoding = "\0", ""
    if "\0" in text:
        raise NotATableError("it is not a text file; save it as CSV in UTF-8")
    if not encoding.startswith("utf"):
        advice = "if that is wrong, save it as UTF-8"
        warn(f"{table} is not UTF-8, so it was read as Western European; {advice}")
    return text.removeprefix("\ufeff").rstrip("\x1a")


def try_open_recording(file: Path, locator: Locator, scans_gaps: bool = True) -> Recording | None:
    """Open `file`, or return `None` if it is unreadable or outside the option `within`."""
    with suppress(AudioError):
        return (
            (open_recording if scans_gaps else read_recording_header)(file)
            if locator.may_open(file)
            else None
        )
    return None


def _build_calls(
    contents: ParsedTable,
    files: bulk.RecordingsByName | None = None,
    *,
    table: Path,
    locator: Locator,
    expansion: float | None,
) -> dict[int, Call]:
    """Convert the entries to calls, by entry index. Errors are appended to `contents.problems`.

    This empties `contents.entries`, and adds each resolved file name to `files`.
    """
    calls, scanned_names, attempted_names = {}, set(), set()
    files = {} if files is None else files
    literal_paths = locator.resolve_literal_paths(
        table, {e.file for e in contents.entries if e.file}
    )
    # Popping from the end frees each entry as its call is built.
    contents.entries.reverse()
    for i in range(len(contents.entries)):
        entry = contents.entries.pop()
        try:
            if entry.file not in files:
                # An ambiguous name is reported once, not for each of its calls.
                if entry.file in attempted_names:
                    continue
                attempted_names.add(entry.file)
                file = locator.find_recording(table, entry.file, literal_paths)
                files[entry.file] = (
                    file,
                    None if locator.is_shallow else try_open_recording(file, locator, False),
                )
            file, recording = files[entry.file]
            # The gap scan is slow, so it runs only if the entry's times can depend on gaps.
            is_past_end = recording and (entry.offset or 0) > recording.get_duration(
                expansion or entry.time_expansion
            )
            if entry.file not in scanned_names and (
                is_past_end or contents.skips_gaps or entry.offset is None
            ):
                scanned_names.add(entry.file)
                file, recording = files[entry.file] = file, try_open_recording(file, locator)
            call = convert_to_call(entry, file, recording, expansion, contents)
            if recording and call.end > (end := recording.get_duration(call.time_expansion)):
                overruns_end = call.onset < end < call.end - MAX_OVERRUN_S and call.offset
                if overruns_end and contents.is_sequence and not contents.is_padded:
                    contents.skipped[raven.CROSS_FILE_SELECTION] += 1
                    continue
                call = replace(call, offset=end) if overruns_end and contents.is_padded else call
            calls[i] = clip_to_recording(call, recording)
        except (ValueError, AudioError, OptionError) as error:
            contents.problems.append(f"{entry.location}: {error}")
    return calls


def convert_to_call(
    entry: ParsedRow,
    file: Path,
    recording: Recording | None,
    expansion: float | None,
    contents: ParsedTable,
) -> Call:
    """Convert an entry to a Call in real seconds and Hz."""
    expansion, time_factor = expansion or entry.time_expansion, 1.0
    if contents.uses_file_time:
        time_factor = recording.get_time_expansion(expansion) if recording else expansion or 1.0
    onset, offset, low, high = entry.onset or 0.0, entry.offset, entry.low_hz, entry.high_hz
    if time_factor != 1:
        onset, offset = round(onset / time_factor, 12), offset and round(offset / time_factor, 12)
        low, high = low and low * time_factor, high and high * time_factor
    if contents.skips_gaps and recording and recording.has_gaps:
        onset = recording.to_real_time(onset, expansion)
        offset = offset and recording.to_real_time(offset, expansion)
    if low == high or (
        recording and not low and (high or 0) >= recording.get_sample_rate(expansion) / 2
    ):
        # Raven requires limits, and writes the full spectrum if none were drawn.
        low = high = None
    is_only_channel = entry.channel == 0 and (recording is None or recording.channel_count == 1)
    return Call(
        file,
        onset,
        offset,
        entry.label and normalise_text(entry.label),
        group=entry.group and normalise_text(entry.group),
        low_hz=low,
        high_hz=high,
        score=entry.score,
        label_score=entry.label_score,
        detection_score=entry.detection_score,
        peak_hz=entry.peak_hz,
        status=entry.status,
        channel=None if is_only_channel else entry.channel,
        time_expansion=expansion,
        extra=entry.extra,
    )


def clip_to_recording(call: Call, recording: Recording | None) -> Call:
    """Validate the call against its recording, and limit its offset to the duration."""
    if recording is None:
        return call
    start_index, end_index = compute_frame_range(call, recording)
    if end_index - start_index < 2 and call.offset is not None:
        raise ValueError(
            f"the call at {call.onset:g} s in {call.file.name} is only one sample long;"
            " check its times"
        )
    duration = recording.get_duration(call.time_expansion)
    return replace(call, offset=duration) if call.end > duration else call
