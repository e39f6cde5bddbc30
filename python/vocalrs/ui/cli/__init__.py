"""The `vocalrs` command. It calls the public API only."""

import io
import os
import sys
import warnings
from functools import lru_cache
from importlib import import_module

import click

from ..._base.files import describe_os_error
from ...errors import OptionError, VocalrsError, VocalrsWarning
from .output import print_message

# The (module, summary) of each command, under its heading in --help. The command NAME is the
# function run_NAME in its module, which is imported only when the command is used.
_COMMANDS_BY_TASK = {
    "Look and listen": {
        "demo": ("demo", "Try estimate, search and discover on synthetic calls"),
        "view": ("view", "Explore, hear and correct calls in a browser"),
        "listen": ("listen", "Make ultrasound or infrasound audible"),
    },
    "Find calls": {
        "detect": ("detect", "Find calls in nights of audio, with no training"),
        "search": ("recognise", "Find more calls like a few examples"),
        "train-detector": ("detect", "Learn which sounds are your calls"),
    },
    "Label calls": {
        "discover": ("discover", "Group unlabelled calls into types"),
        "train": ("train", "Learn from labelled calls"),
        "annotate": ("recognise", "Find and label the calls in recordings"),
        "classify": ("recognise", "Label calls that are already marked"),
        "embed": ("recognise", "Turn each call into a vector"),
    },
    "Check the results": {
        "review": ("view", "Check many calls at once in a browser"),
        "calibrate": ("discover", "Find the score from which hits can be trusted"),
        "compare": ("recognise", "Score found calls against true ones"),
        "evaluate": ("train", "Cross-validate a classifier"),
        "tune": ("train", "Search around the recommended settings"),
    },
    "Answer a study's question": {
        "activity": ("study", "Count calls and passes by site, night and hour"),
        "syntax": ("study", "Find bouts, transitions and repeats in song"),
        "measure": ("estimate", "Measure each call's duration, frequencies and SNR"),
        "contour": ("contour", "Track a call's frequency, bandwidth and power"),
        "report": ("report", "Write one page to share"),
    },
    "Choose settings, and work with HTK": {
        "estimate": ("estimate", "Read frame length, overlap and states off a call"),
        "recommend": ("estimate", "Find one set of settings for many calls"),
        "htk": ("train", "Write a project that HTK trains and scores"),
        "export": ("recognise", "Write a diagonal model for HTK's HVite"),
    },
}
_COMMANDS = {
    name: entry for commands in _COMMANDS_BY_TASK.values() for name, entry in commands.items()
}


class _LazyCommandGroup(click.Group):
    """Imports commands on demand, and turns errors and warnings into messages on stderr."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for task, commands in _COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), summary) for name, (_, summary) in commands.items()]
                )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f".{_COMMANDS[cmd_name][0]}", __package__)
        command: click.Command = getattr(module, f"run_{cmd_name.replace('-', '_')}")
        return command

    def invoke(self, ctx: click.Context) -> object:
        @lru_cache(maxsize=1024)
        def print_note_once(message: str) -> None:
            print_message(f"Note: {message}")

        # OpenBLAS's threads would exceed --jobs, and are slow to start.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A label may contain characters that the console cannot encode.
            encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
            if isinstance(raw := sys.stdout.buffer, io.RawIOBase):
                # An unbuffered stream ignores a partial write, so a full disk would go unreported.
                sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace")
        with warnings.catch_warnings(action="always", category=VocalrsWarning):
            warnings.showwarning = lambda message, *_, **__: print_note_once(str(message))
            try:
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
            except BrokenPipeError:
                raise
            except OSError as error:
                target = error.filename or "the output"
                verb = "use" if error.filename else "write"
                print_message(f"Error: cannot {verb} {target}: {describe_os_error(error)}")
                # A normal exit would flush the buffer, and fail again.
                os._exit(1)
            except KeyboardInterrupt:
                # A normal exit would join the worker threads, which may be in a long computation.
                print_message("Interrupted")
                os._exit(130)
            except VocalrsError as error:
                print_message(f"Error: {error}")
                sys.exit(2 if isinstance(error, OptionError) else 1)


@click.group(
    cls=_LazyCommandGroup,
    # Placeholders, from which click suggests a name for a mistyped command.
    commands=[click.Command(name) for name in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="vocalrs", prog_name="vocalrs")
def main() -> None:
    """Analyse, find, label and hear animal calls, with settings read off the calls themselves.

    Times are seconds and frequencies Hz. Exit status: 0 done, 1 some input failed, 2 wrong usage.
    """
