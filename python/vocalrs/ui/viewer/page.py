"""One browser session of the viewer: its widgets and their event handlers."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bokeh.document import Document
from bokeh.events import DocumentReady
from bokeh.models import CustomJS, RadioButtonGroup, Select, TextInput

import vocalrs

from ..._base.markup import escape_text
from ..._base.options.configs import DetectionConfig
from ..._base.units import format_count, to_printable
from ...detection import CallDetector
from ...detection.detector import UntrainedDetector
from . import exports
from .call_list import CallList
from .canvas import Range
from .file_browser import FileBrowser
from .jobs import JobRunner
from .root_directory import RootDirectory
from .selection_panel import SelectionPanel
from .status_bar import StatusBar
from .style import (
    FULL_WIDTH,
    add_change_handler,
    create_button,
    create_column,
    create_div,
    create_heading,
    create_row,
)
from .table import CallTable

# The initial view spans this many samples, whatever the recording's length.
_INITIAL_VIEW_SAMPLES = 1 << 18
_MAX_LISTED_RECORDINGS = 2000
# The margin on each side of a call, as a multiple of its duration.
_DEFAULT_MARGIN_RATIO = 0.35
_REVIEW_MARGIN_RATIO = 8
# Only this many calls around the current one are listed, so a table of any size renders quickly.
_MAX_LISTED_CALLS = 400
_SORT_ORDERS = [
    ("table", "In the table's order"),
    ("best", "Highest score first"),
    ("worst", "Lowest score first"),
    ("label", "By label"),
]
# Sends each key press to the server with a timestamp, so that a repeated key is also a change. Asks
# for confirmation before closing a page that has unsaved changes.
_PAGE_JS = """
addEventListener("beforeunload", (event) => { if (save.tags.length) event.preventDefault() })
addEventListener("keydown", (event) => {
  const key = event.ctrlKey || event.metaKey ? {z: "Undo"}[event.key] : event.key
  const takers = "input:not([type=checkbox]), select, audio, [role=slider]"
  const isTaken = event.composedPath()[0].matches?.(takers)
  if (/^(ArrowLeft|ArrowRight|Delete|Backspace|Undo|[1-9])$/.test(key) && !isTaken && !event.altKey)
    keys.tags = [key, performance.now()]
})
"""


@dataclass(frozen=True)
class PageConfig:
    """The initial state of each new page.

    Attributes:
        path: The recording, directory or table to open.
        model: A recogniser or a detector.
        load_options: The options of `load_calls`, and `channel`.
        get_reviewed_calls: During a review, returns its current calls. The page shows those,
            starting at the index in the URL's `call` parameter.
    """

    root_directory: RootDirectory
    path: Path | None = None
    model: CallDetector | None = None
    load_options: Mapping[str, Any] = field(default_factory=dict)
    get_reviewed_calls: Callable[[], list[vocalrs.Call]] | None = None


class Page:
    def __init__(self, document: Document, config: PageConfig) -> None:
        self._config, self._root_directory = config, config.root_directory
        self._table: CallTable | None = None
        self._call_index: int | None = None
        self._session_context: Any = document.session_context
        self._calls_at_last_warning: object = None
        self._recording_path = Path()
        self._status = status = StatusBar(document, config.root_directory)
        self._jobs, self._shortcut_labels, self._sorted_indices = (
            JobRunner(document, status),
            list[str](),
            list[int](),
        )
        on_drag, on_tap = (
            self._wrap_handler(self._handle_drag),
            self._wrap_handler(self._handle_tap),
        )
        self._selection_panel = SelectionPanel(
            status, on_drag, on_tap, self._wrap_handler(self._resize_selection)
        )
        self._file_browser = FileBrowser(config.root_directory, status, self._open_path)
        self._call_list = CallList(self._wrap_handler(self._select_call))
        self._title = create_div(
            "title", styles={"color": "#dbe7f1", "font-size": "14px"}, margin=0
        )
        sidebars = self._build_calls_sidebar(), self._build_estimate_sidebar()
        for root in (self._title, *sidebars, self._build_plot_column(), status.widget):
            document.add_root(root)
        script_arguments = {"save": self._save_button, "keys": self._shortcut_legend}
        document.js_on_event(DocumentReady, CustomJS(args=script_arguments, code=_PAGE_JS))
        status.show_message("Choose a recording, folder or table on the left, and press Open.")
        status.run_action(lambda: self._file_browser.select_path(config.root_directory.root))
        self._refresh_calls()
        if path := config.path:
            status.wrap_action(lambda: self._open_path(path, config.get_reviewed_calls))()

    def _wrap_handler(self, action: Callable[..., None]) -> Callable[..., None]:
        """Like `StatusBar.wrap_action`, for an `action` that takes arguments."""
        return lambda *arguments: self._status.wrap_action(lambda: action(*arguments))()

    def _build_calls_sidebar(self) -> Any:
        wrap_action = self._status.wrap_action
        self._recording_select = Select(title="Recording", **FULL_WIDTH)
        add_change_handler(
            self._recording_select,
            "value",
            lambda: self._status.run_action(self._handle_recording_change),
        )
        self._order_select = Select(
            options=[*_SORT_ORDERS], value="table", css_classes=["order"], **FULL_WIDTH
        )
        add_change_handler(self._order_select, "value", wrap_action(self._handle_order_change))
        self._shortcut_legend = create_div("legend", margin=(0, 6))
        add_change_handler(
            self._shortcut_legend,
            "tags",
            wrap_action(lambda: self._handle_key(self._shortcut_legend.tags[0])),
        )
        steps = {"Previous": -1, "Next": 1}.items()
        self._label_input = TextInput(placeholder="Label", **FULL_WIDTH)
        self._label_input.on_event("value_submit", self._status.wrap_action(self._relabel_call))
        self._edit_buttons = {
            "label": create_button("Set label", wrap_action(self._relabel_call)),
            "add": create_button("Add", wrap_action(self._add_call)),
            "delete": create_button("Delete", wrap_action(self._delete_call)),
            "undo": create_button("Undo", wrap_action(self._undo_edit)),
        }
        detect_buttons = [
            create_button("Detect calls", wrap_action(lambda: self._start_detection(None)))
        ]
        if model := self._config.model:
            detect_buttons.append(
                create_button("Run model", wrap_action(lambda: self._start_detection(model)))
            )
        self._table_name_input = TextInput(placeholder="Table's name", **FULL_WIDTH)
        self._save_button = create_button(
            "Save table", wrap_action(self._save_table), button_type="primary"
        )
        label_button, *edit_buttons = self._edit_buttons.values()
        return create_column(
            "calls_side",
            create_heading("Input"),
            self._file_browser.widget,
            self._recording_select,
            create_heading("Calls"),
            create_row(*detect_buttons, self._jobs.cancel_button),
            self._order_select,
            self._call_list.widget,
            create_row(
                *(
                    create_button(name, wrap_action(partial(self._step_selection, step)))
                    for name, step in steps
                )
            ),
            create_row(self._label_input, label_button),
            self._shortcut_legend,
            create_row(*edit_buttons),
            create_button("Confirm this recording's calls", wrap_action(self._confirm_recording)),
            self._table_name_input,
            self._save_button,
        )

    def _build_plot_column(self) -> Any:
        panel = self._selection_panel
        return create_column("middle", panel.toolbar, *panel.canvas.widgets)

    def _build_estimate_sidebar(self) -> Any:
        self._export_scope_buttons = RadioButtonGroup(
            labels=["All calls", "Selection"], active=0, **FULL_WIDTH
        )
        export_settings = self._status.wrap_action(lambda: self._start_export(False))
        export_project = self._status.wrap_action(lambda: self._start_export(True))
        return create_column(
            "estimate_side",
            *self._selection_panel.controls,
            create_heading("Export settings from"),
            self._export_scope_buttons,
            create_row(
                create_button("Settings", export_settings),
                create_button("HTK project", export_project),
            ),
        )

    @property
    def table(self) -> CallTable:
        if self._table is None:
            raise vocalrs.OptionError("open a recording, folder or table first")
        return self._table

    @property
    def recording(self) -> vocalrs.Call:
        if self._selection_panel.canvas.recording is None:
            raise vocalrs.OptionError("open a recording first")
        return self._selection_panel.canvas.recording

    def _open_path(
        self, path: Path, get_reviewed_calls: Callable[[], list[vocalrs.Call]] | None = None
    ) -> None:
        if (
            self._table
            and self._table.is_changed
            and self._calls_at_last_warning is not self._table.calls
        ):
            self._calls_at_last_warning = self._table.calls
            raise vocalrs.OptionError("there are unsaved changes; press Open again to drop them")
        self._table = table = CallTable(self._root_directory, path, self._config.load_options)
        self._call_index, self._table_name_input.value = (
            None,
            to_printable(table.suggest_output_name()),
        )
        self._sorted_indices = table.sort_indices(self._order_select.value)
        self._selection_panel.canvas.unload_recording()
        self._selection_panel.reset_view()
        self._file_browser.select_path(table.path)
        self._shortcut_labels = []
        if get_reviewed_calls:
            table.reset_calls(get_reviewed_calls())
            self._sorted_indices = table.sort_indices(self._order_select.value)
            (requested_index,) = self._session_context.request.arguments.get("call", [b"0"])[:1]
            self._select_call(
                min(int(requested_index) if requested_index.isdigit() else 0, len(table.calls) - 1),
                _REVIEW_MARGIN_RATIO,
            )
        else:
            self._show_recording(table.recordings[0])

    def _handle_recording_change(self) -> None:
        file = self.table.recordings[int(self._recording_select.value)]
        if file != self._recording_path:
            self._status.show_message("")
            self._show_recording(file)

    def _load_recording(self, source: vocalrs.Call) -> None:
        """If the recording cannot be read, the plots stay empty but its calls are still listed."""
        recording = vocalrs.Call(
            source.file, channel=source.channel, time_expansion=source.time_expansion
        )
        if recording == self._selection_panel.canvas.recording:
            return
        self._recording_path, recordings = source.file, self.table.recordings
        position = recordings.index(source.file)
        first_position = position - position % _MAX_LISTED_RECORDINGS
        listed_positions = range(
            max(first_position - 1, 0),
            min(first_position + _MAX_LISTED_RECORDINGS + 1, len(recordings)),
        )
        menu_options = [
            (str(i), to_printable(self._root_directory.format_relative_path(recordings[i])))
            for i in listed_positions
        ]
        self._recording_select.update(options=menu_options, value=str(position))
        self._selection_panel.canvas.unload_recording()
        self._selection_panel.set_selection(None)
        try:
            self._root_directory.resolve_path(source.file)
            self._selection_panel.canvas.load_recording(recording)
        finally:
            self._refresh_calls()

    def _show_recording(self, file: Path) -> None:
        if indices := self.table.get_call_indices(file):
            self._select_call(indices[0])
            return
        self._call_index = None
        self._load_recording(self.table.apply_audio_options(file))
        canvas = self._selection_panel.canvas
        span = 0.0, min(_INITIAL_VIEW_SAMPLES / canvas.sample_rate, canvas.duration_s)
        self._selection_panel.set_selection(replace(self.recording, offset=span[1]), split=True)
        self._status.show_message(
            "Drag over a call to estimate it, or press Next to step through them."
        )
        estimate = self._selection_panel.estimate
        canvas.set_view(span, estimate.shown_band if estimate else (0, canvas.sample_rate / 2))
        self._selection_panel.redraw()

    def _select_call(self, index: int, margin_ratio: float | None = _DEFAULT_MARGIN_RATIO) -> None:
        """Select the call at `index`. A `margin_ratio` of `None` leaves the view where it is."""
        call, self._call_index = self.table.calls[index], index
        self._label_input.value = to_printable(call.label or "")
        self._load_recording(call)
        self._refresh_controls()
        self._selection_panel.set_selection(call)
        if margin_ratio is not None:
            self._selection_panel.scroll_to_span(
                (call.onset, call.offset or self._selection_panel.canvas.duration_s), margin_ratio
            )

    def _step_selection(self, step: int) -> None:
        """Select the next call if `step` is 1, or the previous if -1.

        With no calls, detect some.
        """
        table, indices = self.table, self.table.get_call_indices(self._recording_path)
        if self._call_index is not None:
            self._select_call(
                self._sorted_indices[
                    (self._sorted_indices.index(self._call_index) + step)
                    % len(self._sorted_indices)
                ]
            )
        elif indices:
            view_centre_s = sum(self._selection_panel.canvas.span) / 2
            ahead = [
                i for i in indices[::step] if step * (table.calls[i].onset - view_centre_s) > 0
            ]
            self._select_call(ahead[0] if ahead else indices[::step][0])
        elif table.calls:
            self._select_call(self._sorted_indices[0 if step > 0 else -1])
        else:
            self._start_detection(self._config.model)

    def _handle_drag(self, span: Range, band: Range) -> None:
        canvas = self._selection_panel.canvas
        onset, offset = (round(min(max(edge, 0), canvas.duration_s), 7) for edge in span)
        low, high = (round(min(max(edge, 0), canvas.sample_rate / 2), 2) for edge in band)
        if onset < offset and low < high:
            self._call_index = None
            box = replace(self.recording, onset=onset, offset=offset, low_hz=low, high_hz=high)
            self._selection_panel.set_selection(box)
            self._refresh_controls()
            self._selection_panel.redraw()

    def _handle_tap(self, time_s: float, frequency_hz: float) -> None:
        """Select the shortest call that contains the point."""
        calls = self._table.calls if self._table else []
        containing_indices = [
            i
            for i in (self.table.get_call_indices(self._recording_path) if calls else [])
            if calls[i].onset <= time_s <= (calls[i].offset or time_s)
            and (calls[i].low_hz or 0) <= frequency_hz <= (calls[i].high_hz or frequency_hz)
        ]
        if containing_indices:
            self._select_call(
                min(containing_indices, key=lambda i: calls[i].duration or 0), margin_ratio=None
            )

    def _start_detection(self, model: CallDetector | None) -> None:
        table, recording, detector = (
            self.table,
            self.recording,
            model or UntrainedDetector(DetectionConfig()),
        )
        job = partial(self._jobs.detect_calls, detector, recording)
        self._jobs.start_job(
            "Finding calls", job, partial(self._apply_detections, table, recording)
        )

    def _apply_detections(
        self, table: CallTable, recording: vocalrs.Call, detections: list[vocalrs.Call]
    ) -> None:
        """Replace the recording's calls, unless another table was opened during the job."""
        if table is not self._table:
            self._status.show_message("")
            return
        previous_count = len(self.table.get_call_indices(recording.file))
        if not detections:
            self._status.show_message("No calls were found in this recording")
            return
        self.table.replace_recording_calls(recording.file, detections)
        self._call_index = None
        self._refresh_calls()
        self._show_recording(recording.file)
        replacement_note = (
            f" in place of its {previous_count:,}; Undo brings those back" if previous_count else ""
        )
        self._status.show_message(
            f"Found {format_count(len(detections), 'call')} in this recording{replacement_note}"
        )

    def _handle_key(self, key: str) -> None:
        if key.isdigit():
            if int(key) <= len(self._shortcut_labels):
                self._label_input.value = self._shortcut_labels[int(key) - 1]
                self._relabel_call()
            return
        actions = {
            "ArrowLeft": partial(self._step_selection, -1),
            "ArrowRight": partial(self._step_selection, 1),
        }
        actions.get(key, self._undo_edit if key == "Undo" else self._delete_call)()

    def _handle_order_change(self) -> None:
        self._refresh_calls()
        if self._sorted_indices:
            self._select_call(self._sorted_indices[0])

    def _resize_selection(self, span: Range, band: Range | None) -> None:
        if (
            (box := self._selection_panel.selection)
            and span[0] < span[1]
            and not (band and band[0] >= band[1])
        ):
            box = replace(box, onset=span[0], offset=span[1])
            box = replace(box, low_hz=band[0], high_hz=band[1]) if band else box
            if self._call_index is not None:
                self.table.resize_call(self._call_index, box)
                self._refresh_calls()
            self._selection_panel.set_selection(box)

    def _relabel_call(self) -> None:
        if self._call_index is None:
            self._add_call()
            return
        self.table.relabel(self._call_index, self._label_input.value)
        self._refresh_calls()

    def _confirm_recording(self) -> None:
        self.table.confirm(self.table.get_call_indices(self._recording_path))
        self._refresh_calls()
        self._status.show_message("This recording's predicted calls now count as checked by you")

    def _add_call(self) -> None:
        # Only a dragged box has a band. The initial view is also a selection, but has none.
        box = self._selection_panel.selection
        if box is None or box.high_hz is None or self._call_index is not None:
            raise vocalrs.OptionError("drag over a call first")
        index = self.table.add(replace(box, label=self._label_input.value or None))
        self._refresh_calls()
        self._select_call(index, margin_ratio=None)

    def _delete_call(self) -> None:
        if self._call_index is not None:
            position = self._sorted_indices.index(self._call_index)
            self.table.delete(self._call_index)
            sorted_indices = self.table.sort_indices(self._order_select.value) or [0]
            self._refresh_and_select(sorted_indices[min(position, len(sorted_indices) - 1)])

    def _undo_edit(self) -> None:
        if self.table.can_undo:
            self._refresh_and_select(self.table.undo())

    def _refresh_and_select(self, index: int) -> None:
        self._call_index = None
        self._refresh_calls()
        if self.table.calls:
            self._select_call(min(index, len(self.table.calls) - 1))

    def _save_table(self) -> None:
        path = self.table.save(self._table_name_input.value.strip())
        self._refresh_controls()
        self._status.show_message(f"Saved {format_count(len(self.table.calls), 'call')} to {path}")

    def _start_export(self, is_project: bool) -> None:
        table, panel, uses_all_calls = (
            self.table,
            self._selection_panel,
            self._export_scope_buttons.active == 0,
        )
        options = (
            panel.estimate_controls.contour_options | panel.estimate_controls.segmentation_options
        )
        estimate, recording = panel.estimate, panel.canvas.recording

        def write_export() -> str:
            settings = exports.compute_export_settings(table, estimate, options, uses_all_calls)
            if is_project:
                return exports.export_htk(table, settings, recording)
            return exports.export_settings(table, settings)

        self._jobs.start_job("Exporting", write_export, self._status.show_message)

    def _refresh_calls(self) -> None:
        if table := self._table:
            self._sorted_indices = table.sort_indices(self._order_select.value)
            self._call_list.set_calls([], [])
            recording_calls = [table.calls[i] for i in table.get_call_indices(self._recording_path)]
            self._selection_panel.canvas.set_calls(
                recording_calls if self._selection_panel.canvas.recording else []
            )
            # A label keeps its number key for as long as the table is open.
            label_counts = Counter(call.label for call in table.calls).most_common()
            self._shortcut_labels += [
                label for label, _ in label_counts if label and label not in self._shortcut_labels
            ][: 9 - len(self._shortcut_labels)]
            legend_items = (
                f"<kbd>{i}</kbd>&nbsp;{escape_text(label[:16])}"
                for i, label in enumerate(self._shortcut_labels, 1)
            )
            self._shortcut_legend.text = " &nbsp;".join(legend_items)
        self._refresh_controls()

    def _refresh_controls(self) -> None:
        """Update the call list, buttons and title for the current selection."""
        table, index = self._table, self._call_index
        if table and not self._call_list.contains_call(index):
            position = 0 if index is None else self._sorted_indices.index(index)
            listed_indices = self._sorted_indices[max(position - _MAX_LISTED_CALLS // 2, 0) :][
                :_MAX_LISTED_CALLS
            ]
            self._call_list.set_calls([table.calls[i] for i in listed_indices], listed_indices)
        self._call_list.highlight_call(index)
        is_changed = bool(table and table.is_changed)
        if is_changed != bool(self._save_button.tags) and (context := self._session_context):
            # Keep a session with unsaved edits alive through a lost connection, as when a laptop
            # sleeps.
            session = context.session
            (session.block_expiration if is_changed else session.unblock_expiration)()
        self._save_button.update(tags=["unsaved"] * is_changed, disabled=table is None)
        self._edit_buttons["delete"].disabled = index is None
        self._edit_buttons["add"].disabled = index is not None or table is None
        self._edit_buttons["undo"].disabled = not (table and table.can_undo)
        if table:
            position_text = f"{format_count(len(table.calls), 'call')} listed"
            if index is not None:
                position_text = (
                    f"call {self._sorted_indices.index(index) + 1:,} of {len(table.calls):,}"
                )
            parts = [self._recording_path.name, position_text, *["unsaved changes"] * is_changed]
            self._title.text = (
                f'<div class="line">{" &nbsp;·&nbsp; ".join(map(escape_text, parts))}</div>'
            )
