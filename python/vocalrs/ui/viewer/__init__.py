"""A local page for exploring recordings. Its modules with widgets import Bokeh, an extra."""
