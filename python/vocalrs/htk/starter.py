"""The two files that an HTK recogniser starts from: a config and a prototype model."""

from pathlib import Path

from .._base.files import write_text
from ..errors import FileError, warn
from ..settings import Settings
from . import hcopy
from .models import Model, ModelSet, encode_models


def write_starter_files(
    directory: Path, settings: Settings, sample_rate: float, overwrite: bool
) -> list[Path]:
    """Write `hcopy.cfg` and `proto`, and warn of each setting that was changed to suit HCopy."""
    front_end, changes = hcopy.find_nearest_front_end(settings, sample_rate)
    vector_size = front_end.vector_size
    prototype = ModelSet(
        {"proto": Model.prototype(settings.n_states, vector_size)}, vector_size, hcopy.KIND
    )
    texts = {
        directory / "hcopy.cfg": hcopy.format_config(front_end, changes),
        directory / "proto": encode_models(prototype).decode(),
    }
    for path, text in texts.items():
        if not overwrite and path.is_file() and path.read_bytes() != text.encode():
            raise FileError(
                f"{path} exists and differs; move it, or pass overwrite=True (--overwrite)"
            )
    for path, text in texts.items():
        write_text(path, text)
    for change in changes:
        warn(change)
    return list(texts)
