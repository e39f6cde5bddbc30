"""Model files: a zip archive of raw float64 arrays and one JSON document. Pickle is never used."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..._core import __version__
from ...errors import FileError, OptionError
from .. import checks
from ..files import PathLike, atomic_write, describe_os_error
from .added_keys import add_version_keys
from .schema import from_document, to_document
from .version_1 import migrate_version_1

FORMAT_VERSION = 4
MAX_UNPACKED_BYTES = 1 << 30
# The exceptions that reading a corrupt archive, or constructing a model from it, can raise.
CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError),
    *(LookupError, TypeError, ValueError, AttributeError, OptionError),
)
_DOCUMENT_NAME = "model.json"
_ARRAY_KEY = "$array"
# An optional top-level key. It is not part of the model or of its fingerprint.
_NETWORK_LOCATION_KEY = "network_location"


def encode_model(model: Any, network_location: str | None = None) -> bytes:
    """Return the bytes of the model file. The encoding is deterministic."""
    members: dict[str, bytes] = {}

    def encode_value(value: Any) -> dict[str, Any]:
        if not isinstance(value, np.ndarray):
            return to_document(value)
        name = f"{len(members)}.f64"
        members[name] = np.ascontiguousarray(value, "<f8").tobytes()
        return {_ARRAY_KEY: name, "shape": value.shape}

    header = {"version": FORMAT_VERSION, "vocalrs": __version__}
    if network_location:
        header[_NETWORK_LOCATION_KEY] = network_location
    document = json.dumps(
        header | to_document(model), default=encode_value, indent=1, allow_nan=False
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in {_DOCUMENT_NAME: document.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def write_model_file(path: PathLike, model: Any, network_location: str | None = None) -> None:
    with atomic_write(path, type(model).__name__) as file:
        file.write(encode_model(model, network_location))


def compute_fingerprint(model: Any) -> str:
    """Return a hash of `model`, so that a resumed batch never reuses another model's results."""
    return hashlib.blake2b(encode_model(model), digest_size=8).hexdigest()


def read_model_file(path: PathLike, model_types: Any) -> tuple[Any, str | None]:
    """Return the model, which must be an instance of `model_types`, and its network's location."""
    try:
        with Path(path).open("rb") as file, zipfile.ZipFile(file) as archive:
            remaining_bytes = MAX_UNPACKED_BYTES

            def read_member(name: str) -> bytes:
                nonlocal remaining_bytes
                if (remaining_bytes := remaining_bytes - archive.getinfo(name).file_size) < 0:
                    raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
                return archive.read(name)

            def decode_array(value: dict[str, Any]) -> Any:
                if _ARRAY_KEY not in value:
                    return value
                array = np.frombuffer(read_member(value[_ARRAY_KEY]), "<f8").reshape(value["shape"])
                if not np.isfinite(array).all():
                    raise ValueError("it contains a NaN or an infinity")
                return array

            text = read_member(_DOCUMENT_NAME)
            if (version := json.loads(text)["version"]) not in range(1, FORMAT_VERSION + 1):
                raise FileError(
                    f"{path} is a version {version!r} model, and this vocalrs reads up to version"
                    f" {FORMAT_VERSION}; upgrade vocalrs"
                )
            content = json.loads(text, object_hook=decode_array, parse_float=_parse_finite_float)
            location = checks.allow_none(checks.check_string)(
                _NETWORK_LOCATION_KEY, content.get(_NETWORK_LOCATION_KEY)
            )
            content = migrate_version_1(content) if version == 1 else content
            for next_version in range(max(int(version), 2) + 1, FORMAT_VERSION + 1):
                content = add_version_keys(content, next_version)
            model = from_document(content)
            return checks.make_instance_check(model_types, "model")("its content", model), location
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise FileError(f"cannot read {path}: {describe_os_error(error)}") from error
    except (*CORRUPTION_ERRORS, OSError) as error:
        raise FileError(
            f"{path} is damaged, or is not a vocalrs model ({error}); copy or train it again"
        ) from error


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text} is out of range")
    return value
