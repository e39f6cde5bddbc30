"""The plots: an overview, states and frames, the spectrogram, and the three features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bokeh import events, models
from bokeh.palettes import Magma256
from bokeh.plotting import figure

import vocalrs

from ..._base.units import choose_frequency_unit
from ...audio import open_recording
from . import overlays
from .style import BLUE, CYAN, FONT, GREY, INK, ORANGE, Action, add_change_handler

Range = tuple[float, float]

# The widest view reads this many samples over all channels, which takes a fraction of a second.
MAX_VIEW_SAMPLES = 1 << 24
_MIN_VIEW_SAMPLES = 32
_MAX_OVERVIEW_MARKERS = 800
# A drag moves an edge (left, right, bottom, top) if it starts within this fraction of the view.
_EDGE_TOLERANCE_FRACTIONS = np.array([0.012, 0.012, 0.025, 0.025])
_FEATURE_TITLES = {"frequency": "Frequency", "bandwidth": "Bandwidth", "power": "Power"}
# Formats `tick * factor` with enough decimals to distinguish adjacent ticks.
_TICK_FORMATTER_JS = """
const step = ticks.length > 1 ? Math.abs(ticks[1] - ticks[0]) * factor : 1
return (tick * factor).toFixed(Math.min(Math.max(Math.ceil(-Math.log10(step) - 1e-6), 0), 9))
"""


class Canvas:
    """The plots of one `recording` and its `calls`. Spans are in seconds, and bands in Hz."""

    def __init__(
        self,
        on_view_change: Action,
        on_drag: Callable[[Range, Range], None],
        on_tap: Any,
        on_resize: Any,
    ) -> None:
        self.recording: vocalrs.Call | None = None
        self.calls: Sequence[vocalrs.Call] = ()
        self.sample_rate, self.duration_s, self._max_view_s = 2.0, 1.0, 1.0
        self._drawn_key: object = None
        self._estimate: vocalrs.Estimate | None = None
        self._time_range = models.Range1d(0, 1, name="time")
        self._frequency_range = models.Range1d(0, 1, name="hertz")
        self._overview_range = models.Range1d(0, 1)
        initial_data = {
            "image": {"image": [], "x": [], "y": [], "dw": [], "dh": []},
            "boxes": overlays.build_box_columns((), (0, 1), (0, 1), 1),
            "features": overlays.build_feature_columns(None),
            "line": overlays.build_contour_columns(None),
            "states": overlays.build_state_columns(None, 1),
            "frames": overlays.build_frame_columns(None),
            **{name: {"x": []} for name in ("edges", "ticks")},
            "window": {"left": [], "right": []},
            "selection": {"left": [], "right": [], "bottom": [], "top": []},
        }
        self._sources = {
            name: models.ColumnDataSource(data, name=name) for name, data in initial_data.items()
        }
        self._selection: vocalrs.Call | None = None
        # Whether the current drag moves the selection's left, right, bottom and top edge.
        self._is_edge_dragged = [False] * 4
        self.colour_mapper = models.LinearColorMapper(
            palette=Magma256, low=0, high=255, name="colours"
        )
        self._spectrogram_plot = self._create_spectrogram_plot()
        self._feature_plots = {name: self._create_feature_plot(name) for name in _FEATURE_TITLES}
        overview = self._create_overview_plot()
        self.widgets = [
            overview,
            self._create_state_plot(),
            self._spectrogram_plot,
            *self._feature_plots.values(),
        ]

        for axis in (self._time_range, self._frequency_range):
            add_change_handler(axis, "start", on_view_change)
            add_change_handler(axis, "end", on_view_change)

        def handle_box_selection(event: Any) -> None:
            if (
                event.final
                and (box := event.geometry)["type"] == "rect"
                and not any(self._is_edge_dragged)
            ):
                on_drag(_sort_pair(box["x0"], box["x1"]), _sort_pair(box["y0"], box["y1"]))

        def handle_drag_end(event: Any) -> None:
            if any(self._is_edge_dragged) and (selection := self._selection):
                time_s = round(min(max(event.x, 0), self.duration_s), 7)
                frequency_hz = round(min(max(event.y, 0), self.sample_rate / 2), 2)
                edges = (
                    selection.onset,
                    selection.offset or self.duration_s,
                    selection.band[0],
                    selection.high_hz or self.sample_rate / 2,
                )
                edge_updates = zip(
                    self._is_edge_dragged,
                    (time_s, time_s, frequency_hz, frequency_hz),
                    edges,
                    strict=True,
                )
                left, right, low, high = (
                    new if is_dragged else old for is_dragged, new, old in edge_updates
                )
                on_resize((left, right), (low, high) if selection.high_hz else None)

        def handle_overview_tap(event: Any) -> None:
            self.zoom(1, event.x)

        self._spectrogram_plot.on_event(events.SelectionGeometry, handle_box_selection)
        self._spectrogram_plot.on_event(events.PanStart, self._handle_drag_start)
        self._spectrogram_plot.on_event(events.PanEnd, handle_drag_end)
        self._spectrogram_plot.on_event(events.Tap, lambda event: on_tap(event.x, event.y))
        overview.on_event(events.Tap, handle_overview_tap)

    def _handle_drag_start(self, event: Any) -> None:
        """Record which edges of the selection, if any, this drag will move."""
        self._is_edge_dragged = [False] * 4
        if (
            selection := self._selection
        ) and self._spectrogram_plot.toolbar.active_drag is self._drag_tools[0]:
            edges = np.array(
                [selection.onset, selection.offset or self.duration_s, *selection.band]
            )
            view_sizes = np.repeat([np.diff(self.span)[0], np.diff(self.band)[0]], 2)
            # The distance inward from each edge to the start of the drag, as a fraction of the
            # view.
            insets = (np.repeat([event.x, event.y], 2) - edges) * [1, -1, 1, -1] / view_sizes
            is_nearer = insets <= insets[[1, 0, 3, 2]]
            is_edge = (
                (np.abs(insets) < _EDGE_TOLERANCE_FRACTIONS)
                & is_nearer
                & [True, True, *[bool(selection.high_hz)] * 2]
            )
            self._is_edge_dragged = (is_edge & (insets > -_EDGE_TOLERANCE_FRACTIONS).all()).tolist()

    def set_collapsed(self, is_collapsed: bool) -> None:
        """Hide or show the frame, state and feature plots.

        While they are hidden, the spectrogram shows the time axis.
        """
        for widget in (self.widgets[1], *self._feature_plots.values()):
            widget.visible = not is_collapsed
        self._spectrogram_plot.xaxis.major_label_text_font_size = "11px" if is_collapsed else "0px"
        self._spectrogram_plot.xaxis.axis_label = "Time (s)" if is_collapsed else None

    @property
    def span(self) -> Range:
        return self._clamp_span(_get_limits(self._time_range))

    @property
    def band(self) -> Range:
        low, high = _get_limits(self._frequency_range)
        low, high = max(low, 0), min(high, self.sample_rate / 2)
        return (low, high) if low < high else (0, self.sample_rate / 2)

    def load_recording(self, recording: vocalrs.Call) -> None:
        header = open_recording(recording.file)
        self.recording = recording
        self.sample_rate = header.get_sample_rate(recording.time_expansion)
        self.duration_s = self._overview_range.end = header.get_duration(recording.time_expansion)
        self._max_view_s = MAX_VIEW_SAMPLES / header.channel_count / self.sample_rate
        self._time_range.update(bounds=(0, self.duration_s), max_interval=self._max_view_s)
        self._frequency_range.bounds = (0, self.sample_rate / 2)

    def unload_recording(self) -> None:
        self.recording, self._drawn_key = None, None
        self.show_selection(None, None)
        for source in self._sources.values():
            source.data = {name: [] for name in source.data}

    def set_calls(self, calls: Sequence[vocalrs.Call]) -> None:
        self.calls = calls
        marker_bins = np.unique(
            np.round([_MAX_OVERVIEW_MARKERS * call.onset / self.duration_s for call in calls])
        )
        self._sources["ticks"].data = {"x": marker_bins * self.duration_s / _MAX_OVERVIEW_MARKERS}
        self._draw_boxes()

    def set_view(self, span: Range | None = None, band: Range | None = None) -> None:
        """Move the view. An argument of `None` leaves that axis unchanged."""
        for axis, edges in (
            (self._time_range, span and self._clamp_span(span)),
            (self._frequency_range, band),
        ):
            if edges:
                axis.update(start=edges[0], end=edges[1], reset_start=edges[0], reset_end=edges[1])

    def zoom(self, factor: float, centre_s: float | None = None) -> None:
        """Multiply the view's duration by `factor`, and centre it on `centre_s` if that is set."""
        onset, offset = self.span
        centre_s, half_width_s = (
            (onset + offset) / 2 if centre_s is None else centre_s,
            (offset - onset) / 2,
        )
        self.set_view((centre_s - factor * half_width_s, centre_s + factor * half_width_s))

    def redraw(self, frame_length: float | None) -> None:
        """Recompute the spectrogram, if the recording, view or `frame_length` has changed."""
        span, band = self.span, self.band
        if self.recording is None or self._drawn_key == (self.recording, span, band, frame_length):
            return
        self._drawn_key = self.recording, span, band, frame_length
        self._sources["window"].data = {"left": [span[0]], "right": [span[1]]}
        self._draw_boxes()
        self._draw_states()
        _set_frequency_unit(self._spectrogram_plot, "Frequency", band[1], " ")
        image = vocalrs.spectrogram(self.recording, span=span, band=band, frame_length=frame_length)
        low, high = image.limits
        self._sources["image"].data = {
            "image": [(255 * (image.level - low) / (high - low)).clip(0, 255).astype(np.uint8)],
            "x": [span[0]],
            "y": [band[0]],
            "dw": [span[1] - span[0]],
            "dh": [band[1] - band[0]],
        }

    def show_selection(
        self, selection: vocalrs.Call | None, estimate: vocalrs.Estimate | None
    ) -> None:
        """Update only the data that changed: for a new threshold, the frames and states."""
        selected_calls, self._selection = [selection] if selection else [], selection
        box = {
            "left": [call.onset for call in selected_calls],
            "right": [call.offset or self.duration_s for call in selected_calls],
            "bottom": [call.low_hz or -self.sample_rate for call in selected_calls],
            "top": [call.high_hz or self.sample_rate for call in selected_calls],
        }
        if box != self._sources["selection"].data:
            self._sources["selection"].data = box
        previous_estimate, self._estimate = self._estimate, estimate
        if (contour := estimate.contour if estimate else None) is not (
            previous_estimate and previous_estimate.contour
        ):
            self._sources["features"].data = overlays.build_feature_columns(contour)
            self._sources["line"].data = overlays.build_contour_columns(estimate)
            for name in ("frequency", "bandwidth") if contour else ():
                max_hz = float(np.nanmax(getattr(contour, name), initial=0))
                _set_frequency_unit(self._feature_plots[name], _FEATURE_TITLES[name], max_hz, "\n")
        self._sources["frames"].data = overlays.build_frame_columns(estimate)
        self._draw_states()

    def _draw_states(self) -> None:
        view_duration_s = self.span[1] - self.span[0]
        self._sources["edges"].data = overlays.build_boundary_columns(
            self._estimate, view_duration_s
        )
        self._sources["states"].data = overlays.build_state_columns(self._estimate, view_duration_s)

    def _clamp_span(self, span: Range) -> Range:
        """Limit `span` to the recording, and to the minimum and maximum view durations."""
        width_s = min(
            max(span[1] - span[0], _MIN_VIEW_SAMPLES / self.sample_rate),
            self._max_view_s,
            self.duration_s,
        )
        if width_s == span[1] - span[0] and span[0] >= 0 and span[1] <= self.duration_s:
            return span
        onset = min(max((span[0] + span[1] - width_s) / 2, 0), self.duration_s - width_s)
        return onset, onset + width_s

    def _draw_boxes(self) -> None:
        self._sources["boxes"].data = overlays.build_box_columns(
            self.calls, self.span, self.band, self.duration_s
        )

    def _create_plot(self, height: int | None, **options: Any) -> Any:
        """A `height` of `None` fills the available space."""
        size = {"height": height, "sizing_mode": "stretch_width"}
        defaults = {"tools": "", "toolbar_location": None, "x_range": self._time_range}
        borders = {"min_border_left": 84, "min_border_right": 16, "min_border": 4}
        sizing = size if height else {"sizing_mode": "stretch_both", "min_height": 150}
        plot = figure(**defaults | borders | sizing | options)
        plot.grid.visible = False
        plot.outline_line_color = "#d5dde4"
        for axis in (*plot.xaxis, *plot.yaxis):
            axis.update(
                formatter=models.CustomJSTickFormatter(args={"factor": 1}, code=_TICK_FORMATTER_JS),
                axis_label_text_font=FONT,
                axis_label_text_font_style="normal",
                axis_label_text_font_size="12px",
                axis_label_text_color=INK,
                major_label_text_font=FONT,
                axis_line_color=None,
                minor_tick_line_color=None,
                major_tick_line_color=GREY,
                major_tick_in=0,
            )
        return plot

    def _create_strip_plot(self, height: int, y_max: float, label: str, **options: Any) -> Any:
        """Create a plot with no y ticks."""
        plot = self._create_plot(height, y_range=(0, y_max), y_axis_label=label, **options)
        plot.yaxis.ticker = models.FixedTicker(ticks=[])
        plot.yaxis.axis_label_orientation = "horizontal"
        return plot

    def _create_overview_plot(self) -> Any:
        plot = self._create_strip_plot(
            52, 1, "Whole\nfile (s)", x_range=self._overview_range, name="overview"
        )
        plot.background_fill_color = "#f0f5f9"
        plot.vspan(x="x", source=self._sources["ticks"], line_color=BLUE, line_alpha=0.6)
        shading = {"color": ORANGE, "fill_alpha": 0.3, "line_width": 2}
        plot.vstrip(x0="left", x1="right", source=self._sources["window"], **shading)
        return plot

    def _create_state_plot(self) -> Any:
        plot = self._create_strip_plot(72, 1.6, "States\n \nFrames")
        plot.xaxis.visible, plot.outline_line_color = False, None
        states = self._sources["states"]
        plot.quad(
            "left", "right", 1.6, 1.12, source=states, color=BLUE, fill_alpha="shade", line_alpha=0
        )
        text_style = {"text_font": {"value": FONT}, "text_font_size": "11px", "text_color": INK}
        plot.text("middle", 1.36, "number", source=states, anchor="center", **text_style)
        plot.quad(
            "left",
            "right",
            "top",
            "bottom",
            source=self._sources["frames"],
            color=BLUE,
            line_width=0.3,
        )
        return plot

    def _create_spectrogram_plot(self) -> Any:
        plot = self._create_plot(None, y_range=self._frequency_range, name="spectrogram")
        plot.update(background_fill_color="#000004", css_classes=["spectrogram"])
        plot.xaxis.major_label_text_font_size = "0px"
        _set_frequency_unit(plot, "Frequency", 1, " ")
        plot.image(
            "image",
            "x",
            "y",
            "dw",
            "dh",
            source=self._sources["image"],
            color_mapper=self.colour_mapper,
        )
        sides, boxes = ("left", "right", "top", "bottom"), self._sources["boxes"]
        plot.quad(*sides, source=boxes, fill_alpha=0, line_color="#b8f7a1", line_alpha=0.7)
        selection_source = self._sources["selection"]
        plot.quad(
            *sides, source=selection_source, fill_alpha=0, line_color="#b8f7a1", line_width=2.5
        )
        plot.vspan(
            x="x", source=self._sources["edges"], color="white", alpha=0.7, line_dash="dashed"
        )
        for colour, width in (("#06283d", 3.6), (CYAN, 1.8)):
            plot.line("time", "frequency", source=self._sources["line"], color=colour, width=width)
        plot.text(
            "label_x",
            "label_y",
            "label",
            source=boxes,
            anchor="top_left",
            x_offset=4,
            y_offset=4,
            text_font={"value": FONT},
            text_font_size="13px",
            text_font_style="bold",
            text_color="#b8f7a1",
        )
        # BoxSelectTool emits its geometry only if it has a renderer to select from.
        empty_renderer = plot.scatter([], [])
        select_tool = models.BoxSelectTool(
            renderers=[empty_renderer], description="Drag to estimate"
        )
        wheel_tool = models.WheelZoomTool(dimensions="width", description="Scroll to zoom in time")
        self._drag_tools = [select_tool, models.PanTool(), models.BoxZoomTool()]
        plot.add_tools(*self._drag_tools, wheel_tool)
        plot.toolbar.update(active_drag=select_tool, active_scroll=wheel_tool)
        return plot

    def set_drag_tool(self, index: int) -> None:
        """Activate a drag tool: `index` 0 selects, 1 pans and 2 zooms."""
        self._spectrogram_plot.toolbar.active_drag = self._drag_tools[index]

    def _create_feature_plot(self, name: str) -> Any:
        is_last = name == "power"
        plot = self._create_plot(124 if is_last else 82)
        plot.y_range.update(range_padding=0.25)
        plot.yaxis.ticker.desired_num_ticks = 3
        plot.yaxis.axis_label = f"{_FEATURE_TITLES[name]}\n({'dB' if is_last else 'Hz'})"
        plot.xaxis.update(visible=is_last, axis_label="Time (s)")
        plot.vspan(x="x", source=self._sources["edges"], color=BLUE, alpha=0.6, line_dash="dashed")
        plot.line("time", name, source=self._sources["features"], color=INK, width=1.3)
        return plot


def _set_frequency_unit(plot: Any, title: str, max_hz: float, separator: str) -> None:
    factor, unit = choose_frequency_unit(max_hz)
    if plot.yaxis.axis_label != (label := f"{title}{separator}({unit})"):
        plot.yaxis.formatter = models.CustomJSTickFormatter(
            args={"factor": factor}, code=_TICK_FORMATTER_JS
        )
        plot.yaxis.axis_label = label


def _get_limits(axis: Any) -> Range:
    return float(axis.start), float(axis.end)


def _sort_pair(a: float, b: float) -> Range:
    return min(a, b), max(a, b)
