"""Copies of a survey's recordings, sorted by species."""

import os
import re
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ..._base import checksum_cache
from ..._base.files import atomic_write, is_inside_directory
from ...audio import Recording, build_output_paths, get_start_time, open_recording
from ...audio.checksum import compute_recording_checksum
from ...audio.naming import choose_output_subdirectory
from ...audio.tagging import copy_with_guano
from ...calls import Call
from ...errors import OptionError
from .kaleidoscope import to_kaleidoscope_label

_WRITER_ID = "sorted copy"
_MAX_NAME_BYTES = 120
_INVALID_NAME_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE_NAME = re.compile(r"(?i)^(CON|PRN|AUX|NUL|(COM|LPT)[\d¹²³])(?= *(\.|$))")
# GUANO separates species with commas, and fields with line breaks.
_GUANO_SEPARATORS = re.compile(r"[,\x00-\x1f\x85\u2028\u2029]")
_RECORDER_FIELDS = ("Model", "Serial", "Firmware Version")


def check_copy_directory(
    output_directory: Path, named_paths: Collection[Path], recordings: Collection[Path]
) -> None:
    real_directory = os.path.realpath(output_directory)
    if any(
        is_inside_directory(output_directory, os.path.realpath(path)) for path in named_paths
    ) or (
        output_directory.is_dir()
        and any(is_inside_directory(file, real_directory) for file in recordings)
    ):
        raise OptionError(
            f"copies in {output_directory} would lie among the recordings, and be counted again;"
            " name a directory outside them"
        )


def check_copy_labels(labels: Iterable[str]) -> None:
    """Refuses labels that GUANO cannot hold, or that would share a directory."""
    labels_by_directory: dict[str, str] = {}
    for label in labels:
        if match := _GUANO_SEPARATORS.search(label):
            raise OptionError(
                f"copy_to cannot write the label {label!r} into GUANO metadata, in which"
                f" {match[0]!r} is a separator; rename the label, and train the model again"
            )
        name = unicodedata.normalize("NFC", _format_directory_name(label)).casefold()
        if (other := labels_by_directory.setdefault(name, label)) != label:
            raise OptionError(
                f"copy_to would put the labels {other!r} and {label!r} in one directory; rename"
                " one, and train the model again"
            )


def _format_directory_name(label: str) -> str:
    name = label.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    return _WINDOWS_DEVICE_NAME.sub(r"\1_", _INVALID_NAME_CHARACTERS.sub("_", name)) or "_"


class RecordingCopier:
    """Copies each recording into a directory for each of its species, under its subdirectories.

    A copy has its original's checksum, which shows whether it is of the same recording.
    """

    def __init__(self, output_directory: Path, recordings: Collection[Path]) -> None:
        self._directory = output_directory.resolve()
        self._species_directories = [x for x in self._directory.glob("*") if x.is_dir()]
        paths = build_output_paths(recordings, Path(), "")
        paths = {file: path.with_name(file.name) for file, path in paths.items()}

        def compare_sources(subdirectory: Path) -> Iterator[bool]:
            for directory in filter(Path.is_dir, self._get_earlier_paths(subdirectory)):
                for file, path in paths.items():
                    if checksum := compute_recording_checksum(directory / path):
                        yield checksum == compute_recording_checksum(file)

        subdirectory = choose_output_subdirectory(output_directory, recordings, compare_sources)
        self._relative_paths = {file: subdirectory / path for file, path in paths.items()}

    def _get_earlier_paths(self, relative_path: Path) -> list[Path]:
        return [directory / relative_path for directory in self._species_directories]

    def copy_recording(self, span: Call, species: Sequence[str]) -> None:
        relative_path, recording = self._relative_paths[span.file], open_recording(span.file)
        fields = {"Species Auto ID": ", ".join(map(to_kaleidoscope_label, species))}
        if span.time_expansion:
            fields |= _format_expansion_fields(recording, span.time_expansion)
        paths = {self._directory / _format_directory_name(x) / relative_path for x in species}
        for path in sorted(paths):
            with atomic_write(path, _WRITER_ID) as copy:
                if recording.wave:
                    default_fields = _format_default_fields(recording)
                    copy_with_guano(span.file, recording.wave, copy, fields, default_fields)
                else:
                    with span.file.open("rb") as original:
                        shutil.copyfileobj(original, copy)
        # An earlier run may have given this recording another species.
        for path in set(self._get_earlier_paths(relative_path)) - paths:
            if checksum_cache.is_unchanged(path, _WRITER_ID):
                path.unlink()


def _format_expansion_fields(recording: Recording, time_expansion: float | None) -> dict[str, str]:
    """GUANO's `TE` is an integer, and its `Samplerate` and `Length` are in real time."""
    factor = recording.get_time_expansion(time_expansion)
    if factor != int(factor):
        return {}
    return {
        "TE": str(int(factor)),
        "Samplerate": f"{recording.get_sample_rate(time_expansion):.0f}",
        "Length": f"{recording.get_duration(time_expansion):.6f}",
    }


def _format_default_fields(recording: Recording) -> dict[str, str]:
    """What the original states outside GUANO, which a program that finds GUANO does not read."""
    fields = {x: str(recording.fields[x]) for x in _RECORDER_FIELDS if recording.fields.get(x)}
    if start_time := get_start_time(recording.fields, recording.path.stem):
        fields["Timestamp"] = start_time.isoformat()
    return fields | _format_expansion_fields(recording, None)
