"""The controls that select a file or directory to open."""

from collections.abc import Callable
from pathlib import Path

from bokeh.models import Select

from ..._base.units import to_printable
from ...annotations.tables import TABLE_SUFFIXES
from ...audio import AUDIO_SUFFIXES
from .root_directory import RootDirectory
from .status_bar import StatusBar
from .style import FULL_WIDTH, add_change_handler, create_button, create_row


class FileBrowser:
    """A drop-down list of one directory. Selecting a subdirectory lists that instead.

    The page receives an opaque key for each entry, and never a path.
    """

    def __init__(
        self, root_directory: RootDirectory, status: StatusBar, on_open: Callable[[Path], None]
    ) -> None:
        self._root_directory, self._current_directory = root_directory, root_directory.root
        self._paths_by_key: dict[str, Path] = {}
        self._listing_number = 0
        self._select = Select(css_classes=["browser"], **FULL_WIDTH)
        open_selection = status.wrap_action(
            lambda: on_open(self._paths_by_key[self._select.value]), "Opening…"
        )
        self.widget = create_row(
            self._select,
            create_button("Open", open_selection, sizing_mode="fixed", width=64, height=31),
        )
        add_change_handler(
            self._select, "value", lambda: status.run_action(self._enter_selected_directory)
        )

    def select_path(self, path: Path) -> None:
        """List the directory that is or contains `path`, and select `path` in it."""
        directory = path if path.is_dir() else path.parent
        subdirectories, files = self._root_directory.list_entries(
            directory, {*AUDIO_SUFFIXES, *TABLE_SUFFIXES}
        )
        names = {directory: f"{directory.name}/"}
        if directory != self._root_directory.root:
            names[directory.parent] = "../ (up)"
        names |= {entry: f"{entry.name}/" for entry in subdirectories} | {
            entry: entry.name for entry in files
        }
        names.setdefault(path, path.name)
        self._current_directory, self._listing_number = directory, self._listing_number + 1
        keys = {entry: f"{self._listing_number}-{i}" for i, entry in enumerate(names)}
        self._paths_by_key = {key: entry for entry, key in keys.items()}
        options = [(keys[entry], to_printable(name)) for entry, name in names.items()]
        self._select.update(options=options, value=keys[path])

    def _enter_selected_directory(self) -> None:
        path = self._paths_by_key.get(self._select.value)
        if path and path != self._current_directory and path.is_dir():
            self.select_path(self._root_directory.resolve_path(path))
