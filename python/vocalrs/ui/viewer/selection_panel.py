"""Estimating, plotting and playing the selection."""

import re
from dataclasses import replace
from typing import Any

from bokeh.models import Checkbox, RadioButtonGroup, Select

import vocalrs

from ..._base.markup import escape_text
from ..._base.units import format_time
from ..player import add_pitch_band, describe_shift, render_audio_player
from .canvas import Canvas, Range
from .estimate_controls import EstimateControls
from .status_bar import StatusBar
from .style import (
    FULL_WIDTH,
    add_change_handler,
    create_button,
    create_contrast_slider,
    create_div,
    create_heading,
    create_row,
)

# The longest selection for each method, which keeps the page responsive.
_MAX_ESTIMATE_SAMPLES = {"robust": 1 << 22, "thesis": 1 << 19}
_MAX_FIT_SAMPLES = 1 << 20
_MAX_PLAYBACK_SAMPLES = 1 << 22
_MAX_PLAYBACK_S = 120
_LISTEN_METHODS = [
    ("expansion", "Change speed"),
    ("synthesis", "Synthesis"),
    ("heterodyne", "Heterodyne"),
    ("division", "Division"),
]


class SelectionPanel:
    """Holds the `selection` and its `estimate`, which is `None` if it failed or is turned off."""

    def __init__(self, status: StatusBar, on_drag: Any, on_tap: Any, on_resize: Any) -> None:
        self._status = status
        self.selection: vocalrs.Call | None = None
        self.estimate: vocalrs.Estimate | None = None
        self._contour_cache: tuple[object, vocalrs.Contour] | None = None
        self._estimate_key: object = None
        self._playback_count, self._is_view_fitted = 0, False
        redraw = status.throttle_action(self.redraw, 40)
        self.canvas = canvas = Canvas(redraw, on_drag, on_tap, on_resize)
        self.estimate_controls = EstimateControls(
            status.throttle_action(self._handle_option_change, 0)
        )
        self._frame_length_checkbox = Checkbox(label="Draw at this frame length", **FULL_WIDTH)
        add_change_handler(self._frame_length_checkbox, "active", redraw)
        self._estimate_display = create_div("estimate", height=150)
        self._states_checkbox = Checkbox(label="Show frames and states", active=True, **FULL_WIDTH)
        add_change_handler(
            self._states_checkbox, "active", status.wrap_action(self._handle_states_toggle)
        )
        self._collapsible_widgets = [
            self._estimate_display,
            *self.estimate_controls.widgets,
            self._frame_length_checkbox,
            self.estimate_controls.reset_button,
        ]
        self.controls = [
            create_heading("Picture"),
            create_contrast_slider(canvas.colour_mapper),
            create_heading("Estimate"),
            self._states_checkbox,
            *self._collapsible_widgets,
        ]

        def get_fixed_size(width: int) -> dict[str, Any]:
            return {"sizing_mode": "fixed", "width": width, "height": 31, "margin": (5, 2)}

        drag_buttons = RadioButtonGroup(
            labels=["Select", "Pan", "Zoom"], active=0, **FULL_WIDTH | get_fixed_size(180)
        )
        add_change_handler(
            drag_buttons, "active", lambda: canvas.set_drag_tool(drag_buttons.active or 0)
        )
        self._listen_method_select = Select(
            options=[*_LISTEN_METHODS], value="expansion", **FULL_WIDTH | get_fixed_size(124)
        )
        self._player = create_div("player", height=31, min_width=0)
        self.toolbar = create_row(
            drag_buttons,
            create_button("+", lambda: canvas.zoom(0.5), **get_fixed_size(34)),
            create_button("\N{MINUS SIGN}", lambda: canvas.zoom(2), **get_fixed_size(34)),
            create_button("Fit", status.wrap_action(self._fit_selection), **get_fixed_size(44)),
            create_button(
                "Full band",
                lambda: canvas.set_view(band=(0, canvas.sample_rate / 2)),
                **get_fixed_size(80),
            ),
            create_button(
                "Play",
                status.wrap_action(self.play_selection),
                button_type="primary",
                **get_fixed_size(60),
            ),
            self._listen_method_select,
            self._player,
        )

    def set_selection(self, selection: vocalrs.Call | None, split: bool = False) -> None:
        self.selection, self.estimate_controls.split_checkbox.active = selection, split
        self._player.text = ""
        self._update_estimate()

    def reset_view(self) -> None:
        """Make the next `scroll_to_span` choose a new zoom and band."""
        self._is_view_fitted = False

    def scroll_to_span(self, span: Range, margin_ratio: float) -> None:
        """Move to a call. Keep the zoom and band, unless the call would not be visible in them."""
        canvas, selection = self.canvas, self.selection
        view_width_s, (low, high) = canvas.span[1] - canvas.span[0], canvas.band
        is_in_band = selection and selection.band[0] < high and selection.band[1] > low
        if self._is_view_fitted and is_in_band:
            half_width_s = (
                max(
                    view_width_s,
                    1.1 * min(span[1] - span[0], _MAX_FIT_SAMPLES / canvas.sample_rate),
                )
                / 2
            )
            centre_s = min((span[0] + span[1]) / 2, span[0] + half_width_s / 1.1)
            canvas.set_view((centre_s - half_width_s, centre_s + half_width_s), (low, high))
            self.redraw()
        else:
            self._fit_view(span, margin_ratio)

    def _fit_selection(self) -> None:
        if selection := self.selection:
            self._fit_view((selection.onset, selection.offset or self.canvas.duration_s), 0.35)

    def _handle_states_toggle(self) -> None:
        for widget in self._collapsible_widgets:
            widget.visible = self._states_checkbox.active
        self.canvas.set_collapsed(not self._states_checkbox.active)
        self._handle_option_change()

    def _fit_view(self, span: Range, margin_ratio: float) -> None:
        """Fit the view to at most the first `_MAX_FIT_SAMPLES` of `span`, plus a margin."""
        span = span[0], min(span[1], span[0] + _MAX_FIT_SAMPLES / self.canvas.sample_rate)
        margin_s, self._is_view_fitted = margin_ratio * (span[1] - span[0]), True
        low, high = self.estimate.shown_band if self.estimate else (0, self.canvas.sample_rate / 2)
        if self.selection and self.selection.high_hz:
            selection_band = self.selection.low_hz or 0, self.selection.high_hz
            margin_hz = max(0.25 * (selection_band[1] - selection_band[0]), 0.3 * selection_band[0])
            low, high = (
                max(selection_band[0] - margin_hz, 0),
                min(selection_band[1] + margin_hz, self.canvas.sample_rate / 2),
            )
        self.canvas.set_view(
            (span[0] - margin_s, span[1] + margin_s), (low, high) if low < high else None
        )
        self.redraw()

    def redraw(self) -> None:
        self.canvas.redraw(
            self.estimate.frame_length
            if self.estimate and self._frame_length_checkbox.active
            else None
        )

    def play_selection(self) -> None:
        canvas = self.canvas
        if canvas.recording is None:
            raise vocalrs.OptionError("open a recording first")
        call = self.selection or replace(
            canvas.recording, onset=canvas.span[0], offset=canvas.span[1]
        )
        max_duration_s = min(_MAX_PLAYBACK_SAMPLES / canvas.sample_rate, _MAX_PLAYBACK_S)
        if (call.offset or canvas.duration_s) - call.onset > max_duration_s:
            raise vocalrs.OptionError(f"select at most {format_time(max_duration_s)} to play")
        band = (call.low_hz or 0.0, call.high_hz) if call.high_hz else None
        if self.estimate and not band:
            call = add_pitch_band(call, self.estimate.contour.frequency)
        audio = vocalrs.listen(call, method=self._listen_method_select.value, band=band)
        # Bokeh sends only changed text, so the counter makes a repeated selection play again.
        self._playback_count += 1
        self._player.text = render_audio_player(
            audio, f'autoplay data-play="{self._playback_count}"'
        )
        self._status.show_message(f"Playing the selection {describe_shift(audio)}")

    def _handle_option_change(self) -> None:
        self._update_estimate()
        self.redraw()

    def _update_estimate(self) -> None:
        controls, selection = self.estimate_controls, self.selection
        key = (
            selection,
            controls.contour_options,
            controls.segmentation_options,
            controls.is_split,
            self._states_checkbox.active,
        )
        if key == self._estimate_key:
            return
        self._estimate_key, self.estimate = key, None
        try:
            if selection and self._states_checkbox.active:
                self.estimate = self._compute_estimate(selection)
            result_html = (
                self.estimate._repr_html_() if self.estimate else "Drag over a call to estimate it."
            )
        except vocalrs.VocalrsError as error:
            # Strip the call's name from the start of the error, since the page already shows it.
            source_prefix = rf"^{re.escape(str(selection and selection.file))}(, [^:]*)?: "
            # Also strip the unit, since this page takes the frame length in milliseconds.
            cause = re.sub(source_prefix, "", str(error)).removesuffix(", in seconds")
            cause = escape_text(self._status.root_directory.strip_root(cause))
            result_html = f'<div class="message bad" style="max-height: 140px">{cause}</div>'
        self._estimate_display.text = result_html
        self.canvas.show_selection(selection, self.estimate)

    def _compute_estimate(self, selection: vocalrs.Call) -> vocalrs.Estimate:
        """Reuse the cached contour: it is the slow step, and no threshold affects it."""
        contour_options = self.estimate_controls.contour_options
        options: dict[str, Any] = self.estimate_controls.segmentation_options | {
            "split": self.estimate_controls.is_split
        }
        key = selection, contour_options, self.estimate_controls.is_split
        if self._contour_cache and self._contour_cache[0] == key:
            return vocalrs.estimate(self._contour_cache[1], **options)
        max_duration_s = _MAX_ESTIMATE_SAMPLES[contour_options["method"]] / self.canvas.sample_rate
        if (selection.offset or self.canvas.duration_s) - selection.onset > max_duration_s:
            raise vocalrs.OptionError(
                f"this method estimates at most {format_time(max_duration_s)} here; select less"
            )
        estimate = vocalrs.estimate(selection, **contour_options, **options)
        self._contour_cache = key, estimate.contour
        return estimate
