"""Colours, and the small widgets that every part of the page uses."""

from collections.abc import Callable
from typing import Any

from bokeh.models import Button, Column, CustomJS, Div, RangeSlider, Row, UIElement

BLUE = "#0b6e99"
CYAN = "#3df2ff"
ORANGE = "#e8590c"
INK = "#1c2733"
GREY = "#5b6b7a"
FONT = "system-ui, sans-serif"

STYLESHEET = f"""
:host {{ --base-font: {FONT}; --bokeh-base-font: {FONT}; }}
.bk-btn-primary {{ background: {BLUE}; border-color: {BLUE}; }}
.bk-clearfix {{ display: block !important; width: 100%; }}
h2 {{ margin: 8px 0 0; color: {GREY}; font-size: 11px; letter-spacing: .07em;
  text-transform: uppercase; }}
table {{ width: 100%; border-collapse: collapse; font-size: 12.5px; }}
th {{ padding: 2px 8px 2px 0; color: {GREY}; font-weight: 400; text-align: left;
  vertical-align: top; white-space: nowrap; }}
td {{ padding: 2px 0; color: {INK}; font-weight: 600; }}
kbd {{ padding: 0 3px; border: 1px solid #b9c5cf; border-radius: 3px; background: #fff; }}
audio {{ width: 230px; height: 30px; vertical-align: middle; }}
.line {{ overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }}
.message {{ max-height: 36px; overflow: auto; padding: 3px 10px; border-radius: 5px;
  white-space: pre-line; }}
.bad {{ background: #fdecea; color: #a61b1b; }}
.good {{ background: #eaf4f9; color: #12425a; }}
"""
FULL_WIDTH: dict[str, Any] = {"sizing_mode": "stretch_width", "stylesheets": [STYLESHEET]}

Action = Callable[[], None]


def create_div(name: str | None = None, text: str = "", **options: Any) -> Div:
    """Create a Div without MathJax, which would typeset any text between dollar signs."""
    return Div(text=text, name=name, disable_math=True, **FULL_WIDTH | options)


def create_heading(title: str) -> Div:
    return create_div(text=f"<h2>{title}</h2>")


def create_button(label: str, action: Action, **options: Any) -> Button:
    button = Button(label=label, **FULL_WIDTH | options)
    button.on_click(action)
    return button


def create_row(*children: UIElement) -> Row:
    return Row(children=list(children), sizing_mode="stretch_width")


def create_column(name: str, *children: UIElement) -> Column:
    return Column(children=list(children), name=name, sizing_mode="stretch_both")


def add_change_handler(model: Any, attribute: str, action: Action) -> None:
    model.on_change(attribute, lambda attr, old, new: action())


def create_contrast_slider(colour_mapper: Any) -> RangeSlider:
    """Create a slider that sets the limits of `colour_mapper` in the browser, with no request."""
    slider = RangeSlider(
        start=0,
        end=255,
        value=(0, 255),
        title="Contrast",
        show_value=True,
        tooltips=False,
        bar_color=BLUE,
        css_classes=["contrast"],
        **FULL_WIDTH,
    )
    code = "const [low, high] = cb_obj.value; colours.setv({low, high: Math.max(high, low + 1)})"
    slider.js_on_change("value", CustomJS(args={"colours": colour_mapper}, code=code))
    return slider
