"""The supported audio formats, and the search for recordings in a directory."""

from collections.abc import Container
from pathlib import Path

from .._base.files import find_files, read_first_bytes
from .._base.units import format_count
from ..errors import warn

AUDIO_SUFFIXES = frozenset({
    ".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp2", ".mp3", ".oga",
    ".ogg", ".opus", ".rf64", ".w64", ".wav", ".wv",
})  # fmt: skip
_FFMPEG_ADVICE = "convert it with: ffmpeg -i FILE NAME.flac"
# For each unsupported suffix: a description of the format, and how to convert it.
UNSUPPORTED_FORMATS = {
    ".wma": f"Windows Media audio; {_FFMPEG_ADVICE}",
    ".amr": f"a phone's AMR audio; {_FFMPEG_ADVICE}",
    ".ape": f"Monkey's Audio; {_FFMPEG_ADVICE}",
    **dict.fromkeys(
        (".webm", ".mka", ".mkv", ".avi", ".wmv", ".mts"), f"a video format; {_FFMPEG_ADVICE}"
    ),
    **dict.fromkeys((".w4v", ".wac"), "Wildlife Acoustics' own; convert it to WAV in Kaleidoscope"),
    ".sud": "a SoundTrap's; extract its WAV file with SoundTrap Host",
    ".zc": "zero-crossing data, which holds no sound; use the full-spectrum WAV file",
    ".cbin": "EvTAF's; convert it to WAV, as the Python package evfuncs can read it",
    ".raw": "without a header to give its rate; convert it to WAV",
}
# A video is read if its path is passed. A directory scan skips it, as it may have no audio.
_VIDEO_FORMATS = dict.fromkeys((".mp4", ".mov", ".3gp"), "a video; name it to read its sound")
# The name ending and the RIFF tag of the output of `listen`, which a directory scan skips.
AUDIBLE_ENDING = ".audible.wav"
AUDIBLE_TAG = b"vocalrs listen\0\0"


def find_recordings(
    directory: Path, is_recursive: bool = True, known_paths: Container[str] = ()
) -> list[Path]:
    """Return the recordings in `directory`, and warn about those in unsupported formats.

    Paths in `known_paths` are accepted without being checked for the tag of `listen`.
    """
    files, skipped_by_suffix = [], dict[str, list[Path]]()
    for file in find_files(
        directory, {*AUDIO_SUFFIXES, *UNSUPPORTED_FORMATS, *_VIDEO_FORMATS}, is_recursive
    ):
        if (suffix := file.suffix.lower()) not in AUDIO_SUFFIXES:
            skipped_by_suffix.setdefault(suffix, []).append(file)
        elif str(file) in known_paths or not (
            file.name.endswith(AUDIBLE_ENDING) or AUDIBLE_TAG in read_first_bytes(file, 80)
        ):
            files.append(file)
    for suffix, skipped in skipped_by_suffix.items():
        names = ", ".join(file.name for file in skipped[:5]) + ", ..." * (len(skipped) > 5)
        description = (UNSUPPORTED_FORMATS | _VIDEO_FORMATS)[suffix]
        warn(
            f"skipped {format_count(len(skipped), f'{suffix} recording')} ({names}): the format is"
            f" {description}"
        )
    return files
