"""`vocalrs view` and `vocalrs review`."""

import os
import signal
import threading
import webbrowser
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import vocalrs

from ..._base.checks import resolve_thread_count
from ..._base.options.common import AudioOptions, TableOptions
from ...extraction.embedding.pretrained import EmbedderOption
from ..viewer.root_directory import RootDirectory
from . import flags
from .output import print_message

if TYPE_CHECKING:
    from ..review.review import Review
    from ..viewer.page import PageConfig


def _add_server_flags(command: Callable[..., None]) -> Callable[..., None]:
    for flag in (
        flags.add_option_flags(AudioOptions, TableOptions, exclude=("as_json",)),
        click.option(
            "--browser/--no-browser", default=True, help="Open the page, or only print its address."
        ),
        click.option(
            "--port", type=click.IntRange(0, 65_535), default=0, help="[default: a free one]"
        ),
        click.option(
            "--root",
            type=flags.PATH,
            help="The only folder to read and write.  [default: the input's, or the current one]",
        ),
    ):
        command = flag(command)
    return command


def _resolve_input(
    path: Path | None, root: Path | None, load_options: dict[str, Any]
) -> tuple[RootDirectory, Path | None]:
    """Return the root directory and the real `path`, after checking that the inputs are inside it.

    Also resolves `load_options["audio"]` in place.
    """
    if find_spec("bokeh") is None:
        raise vocalrs.VocalrsError("the viewer needs Bokeh; install it with: pip install bokeh")
    path = path and Path(os.path.realpath(path))
    if path and not path.exists():
        raise vocalrs.FileError(f"{path} does not exist; check the name")
    root_directory = RootDirectory(
        root or (Path.cwd() if path is None else path if path.is_dir() else path.parent)
    )
    if load_options["audio"]:
        load_options["audio"] = root_directory.resolve_path(os.path.realpath(load_options["audio"]))
    return root_directory, path and root_directory.resolve_path(path)


def _serve(
    config: PageConfig, port: int, browser: bool, start_message: str, review: Review | None = None
) -> None:
    from ..server import run_server

    def announce_url(url: str) -> None:
        click.echo(url)
        print_message(f"{start_message}. Ctrl-C stops it.")
        if browser:
            # With a terminal browser, `webbrowser.open` blocks until the browser exits.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    run_server(config, review, port=port, on_ready=announce_url)


@click.command("view")
@click.argument("path", metavar="[INPUT]", required=False, type=flags.PATH)
@click.option("-m", "--model", type=flags.PATH, help="A model or detector, to find calls with.")
@flags.add_option_flags(EmbedderOption, exclude=("as_json",))
@_add_server_flags
def run_view(
    path: Path | None,
    model: Path | None,
    embedder: str | None,
    root: Path | None,
    port: int,
    browser: bool,
    **load_options: Any,
) -> None:
    """Explore, hear and correct calls in a page that only this computer can open.

    INPUT is a recording, a folder or a table of calls. Ctrl-C stops the viewer.
    """
    root_directory, path = _resolve_input(path, root, load_options)
    from ..viewer.page import PageConfig

    loaded_model = vocalrs.load_model(model, embedder=embedder) if model else None
    _serve(
        PageConfig(root_directory, path, loaded_model, load_options),
        port,
        browser,
        f"Viewing {root_directory.root}",
    )


@click.command("review")
@click.argument("table", type=flags.PATH)
@_add_server_flags
def run_review(
    table: Path, root: Path | None, port: int, browser: bool, **load_options: Any
) -> None:
    """Accept, reject and name many calls at once, in a page that only this computer can open.

    TABLE is from discover, search, annotate or detect. It is never changed: the verdicts go to
    NAME.reviewed.csv beside it. Run this again to go on where you stopped.
    """
    root_directory, path = _resolve_input(table, root, load_options)
    from ..review.review import Review
    from ..viewer.page import PageConfig

    review = Review(root_directory, path or table, load_options)
    # One core is reserved for serving the page.
    jobs = max(resolve_thread_count(None) - 1, 1)
    threading.Thread(target=review.prepare, args=[jobs], daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        config = PageConfig(root_directory, path, None, load_options, lambda: review.calls)
        _serve(config, port, browser, f"Verdicts go to {review.output}", review)
    finally:
        review.close()
