"""The widgets that set the options of an estimate."""

from typing import Any

from bokeh.models import Checkbox, CustomJSTickFormatter, NumericInput, RadioButtonGroup, Slider

from ...analysis.settings.options import EstimateConfig
from .style import BLUE, FULL_WIDTH, Action, add_change_handler, create_button, create_row

_METHODS = ("robust", "thesis")
_THRESHOLD_TITLES = {
    "frame_threshold": "Frame threshold",
    "overlap_threshold": "Overlap threshold",
    "state_threshold": "State threshold",
}
# A slider's threshold is default * 2 ** (step / _STEPS_PER_DOUBLING).
_STEPS_PER_SIDE = 16
_STEPS_PER_DOUBLING = 4


class EstimateControls:
    def __init__(self, on_option_change: Action) -> None:
        self._on_change = on_option_change
        self._method_buttons = RadioButtonGroup(labels=["Robust", "Thesis"], active=0, **FULL_WIDTH)
        self._sliders = {
            name: Slider(
                start=-_STEPS_PER_SIDE,
                end=_STEPS_PER_SIDE,
                value=0,
                title=title,
                tooltips=False,
                bar_color=BLUE,
                css_classes=[name],
                **FULL_WIDTH,
            )
            for name, title in _THRESHOLD_TITLES.items()
        }
        self._frame_length_input = NumericInput(
            title="Fix frame (ms)", mode="float", placeholder="auto"
        )
        self._state_count_input = NumericInput(title="Fix states", mode="int", placeholder="auto")
        for box in (self._frame_length_input, self._state_count_input):
            box.update(**FULL_WIDTH)
        self.split_checkbox = Checkbox(label="Split into separate calls", **FULL_WIDTH)
        self._fundamental_checkbox = Checkbox(label="Follow the fundamental", **FULL_WIDTH)
        self.widgets = [
            self._method_buttons,
            *self._sliders.values(),
            create_row(self._frame_length_input, self._state_count_input),
            self._fundamental_checkbox,
            self.split_checkbox,
        ]
        self.reset_button = create_button("Reset", self.reset)
        self._reset_sliders()
        add_change_handler(self._method_buttons, "active", self._handle_method_change)
        for box in (self._fundamental_checkbox, self.split_checkbox):
            add_change_handler(box, "active", on_option_change)
        for widget in (*self._sliders.values(), self._frame_length_input, self._state_count_input):
            add_change_handler(widget, "value", on_option_change)

    @property
    def contour_options(self) -> dict[str, Any]:
        method = _METHODS[self._method_buttons.active or 0]
        is_fundamental = self._fundamental_checkbox.active and method == "robust"
        return {"method": method, "follow": "fundamental" if is_fundamental else "strongest"}

    @property
    def segmentation_options(self) -> dict[str, Any]:
        """The options that do not affect the contour, except `split`."""
        frame_length_s = (
            None
            if self._frame_length_input.value is None
            else self._frame_length_input.value / 1000
        )
        thresholds = {
            name: self._compute_threshold(name, slider.value)
            for name, slider in self._sliders.items()
        }
        return thresholds | {
            "frame_length": frame_length_s,
            "n_states": self._state_count_input.value,
        }

    @property
    def is_split(self) -> bool:
        return bool(self.split_checkbox.active) and not self.split_checkbox.disabled

    def reset(self) -> None:
        self._frame_length_input.value = self._state_count_input.value = None
        self._reset_sliders()

    def _handle_method_change(self) -> None:
        self.split_checkbox.disabled = self._fundamental_checkbox.disabled = bool(
            self._method_buttons.active
        )
        self._reset_sliders()
        self._on_change()

    def _reset_sliders(self) -> None:
        for name, slider in self._sliders.items():
            slider.value = -_STEPS_PER_SIDE if self._get_default_threshold(name) is None else 0
            values = (
                self._compute_threshold(name, step)
                for step in range(-_STEPS_PER_SIDE, _STEPS_PER_SIDE + 1)
            )
            names = ["off" if value is None else f"{value:g}" for value in values]
            code = f"return names[Math.round(tick) + {_STEPS_PER_SIDE}]"
            slider.format = CustomJSTickFormatter(args={"names": names}, code=code)

    def _get_default_threshold(self, name: str) -> float | None:
        default: float | None = getattr(EstimateConfig.from_options(self.contour_options), name)
        return default

    def _compute_threshold(self, name: str, step: float) -> float | None:
        """A threshold with no default is `None` at the slider's left end, and 1 at its centre."""
        default = self._get_default_threshold(name)
        if default is None and round(step) == -_STEPS_PER_SIDE:
            return None
        return float(f"{(default or 1) * 2 ** (step / _STEPS_PER_DOUBLING):.2g}")
