"""The errors that input can cause. Each message names the cause and the fix."""

import warnings
from contextvars import ContextVar

# Set while a batch worker runs. `warn` appends to it, and the calling thread emits the warnings.
buffered_warnings: ContextVar[list[str] | None] = ContextVar("held_notes", default=None)


class VocalrsError(Exception):
    """The root of every error that input can cause."""


class AudioError(VocalrsError):
    """A recording or array cannot be read as audio."""


class NoCallError(VocalrsError):
    """The audio is silent, too short, or only noise."""


class OptionError(VocalrsError):
    """An option is unknown or impossible."""


class FileError(VocalrsError):
    """A file other than a recording cannot be read or written."""


class TableError(FileError):
    """A table or directory of calls has problems. The message lists them."""


class VocalrsWarning(UserWarning):
    """The work was done, but not quite as asked."""


def warn(note: str) -> None:
    """Emit a `VocalrsWarning`, or buffer it if this is a batch worker."""
    if (buffer := buffered_warnings.get()) is None:
        warnings.warn(note, VocalrsWarning, stacklevel=2)
    else:
        buffer.append(note)
