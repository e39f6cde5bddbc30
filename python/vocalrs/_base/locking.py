"""An exclusive lock on an output file, between processes and on every platform."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import FileError
from .files import describe_os_error


@contextmanager
def lock_output(output_path: Path) -> Iterator[None]:
    """Hold `.NAME.lock` beside `output_path`. The system releases it if the process is killed.

    Raises:
        FileError: At once, if the lock has another holder or its file cannot be created.
    """
    from filelock import FileLock, Timeout

    lock_path = output_path.with_name(f".{output_path.name}.lock")
    # A generator that holds the lock may be closed on another thread.
    lock = FileLock(lock_path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileError(
            f"cannot write {output_path}: another run of vocalrs is writing it; stop that run first"
        ) from None
    except OSError as error:
        raise FileError(f"cannot write {output_path}: {describe_os_error(error)}") from error
    try:
        yield
    finally:
        # On Unix, filelock leaves the file, and rejects a lock on one that was unlinked meanwhile.
        # On Windows this unlink fails, and the release deletes the file.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
