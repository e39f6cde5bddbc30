"""Where a network's file is: on disk, on the Hugging Face Hub, or where a saved model left it."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ..._base import checks
from ...errors import FileError, OptionError
from ...hmm import Frames
from .network_files import import_extra

Function = Callable[[Frames, int], Any]

_HUB_PREFIX = "hf:/"
# `Path` collapses the two slashes, so one is accepted too.
_HUB_URL = re.compile(r"hf://?([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)")


@dataclass(frozen=True)
class HubFile:
    """`hf://OWNER/REPO/FILE`, or `hf://OWNER/REPO@REVISION/FILE`."""

    repository: str
    revision: str | None
    file_name: str

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self.repository}{revision}/{self.file_name}"

    def get_sibling(self, name: str) -> HubFile:
        return replace(self, file_name=str(PurePosixPath(self.file_name).parent / name))


NetworkSource = Path | HubFile | Function


def check_source(name: str, value: Any) -> NetworkSource:
    if callable(value) or isinstance(value, HubFile):
        return value  # type: ignore[no-any-return]
    text = os.fsdecode(
        checks.make_instance_check(str | os.PathLike, "file or a function")(name, value)
    )
    if not (url := text.replace("\\", "/")).startswith(_HUB_PREFIX):
        return Path(text).absolute()
    if not (match := _HUB_URL.fullmatch(url)):
        raise OptionError(f"{name} must have the form hf://OWNER/REPO/FILE, not {text}")
    return HubFile(match[1], match[2], match[3])


@cache
def download_file(source: HubFile) -> Path:
    """The file in the Hub's own cache, which also serves it when there is no connection."""
    hub = import_extra("huggingface_hub", str(source))
    try:
        return Path(
            hub.hf_hub_download(source.repository, source.file_name, revision=source.revision)
        )
    # Errors of the HTTP client have no base class in common with the Hub's.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise FileError(
            f"cannot download {source} ({type(error).__name__}: {cause}); check the name and the"
            " connection, or pass a downloaded file as embedder"
        ) from error


def format_location(source: NetworkSource, model_path: Path) -> str | None:
    """What a model file records of `source`: its URL, or its path from the model's directory."""
    if isinstance(source, HubFile):
        return str(source)
    if isinstance(source, Path):
        # No relative path leads to another Windows drive.
        with suppress(ValueError):
            directory = os.path.relpath(source.parent.resolve(), model_path.resolve().parent)
            return Path(directory, source.name).as_posix()
    return None


def parse_location(location: str, model_path: Path) -> NetworkSource | None:
    """The inverse of `format_location`, which never gives an absolute path."""
    if location.startswith(_HUB_PREFIX):
        return check_source("the model's network", location)
    return None if PureWindowsPath(location).anchor else model_path.resolve().parent / location


def record_last_path(key: bytes, path: Path) -> None:
    """For a model that is later moved away from its network. This is state, and not a cache."""
    with suppress(OSError, RuntimeError):
        (record := _get_record_path(key)).parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(os.fsencode(path))


def read_last_path(key: bytes) -> Path | None:
    with suppress(OSError, RuntimeError):
        return Path(os.fsdecode(_get_record_path(key).read_bytes()))
    return None


def _get_record_path(key: bytes) -> Path:
    state_directory = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state_directory, "vocalrs", "networks", key.hex())
