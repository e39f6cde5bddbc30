import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vocalrs
from vocalrs._base.options.declaring import get_declared_options
from vocalrs.ui.cli import main

DOCS = Path(__file__).parents[2] / "docs"
FUNCTIONS = [x for name in vocalrs.__all__ if inspect.isfunction(x := getattr(vocalrs, name))]
METHODS = [
    vocalrs.Model.classify,
    vocalrs.Model.annotate,
    vocalrs.Model.to_htk,
    vocalrs.Detector.detect,
]


@pytest.mark.slow
@pytest.mark.parametrize("function", [*FUNCTIONS, *METHODS], ids=lambda x: x.__qualname__)
def test_help_shows_every_parameter_and_an_example(function):
    parameters = inspect.signature(function).parameters
    assert not any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    for name in parameters.keys() - {"self"}:
        assert re.search(rf"(?m)^ +{name}\b.*:", function.__doc__), name
    assert ">>>" in function.__doc__
    pages = (page.read_text() for page in DOCS.glob("*.md"))
    assert any(re.search(rf"\b{function.__name__}\b", page) for page in pages)


def test_option_declaration_supplies_docstring_flag_and_default():
    option = get_declared_options(vocalrs.estimate)["hop"]
    assert "in seconds. Default: estimated." in option.description
    assert option.description in " ".join(vocalrs.recommend.__doc__.split())
    flags = {flag.name: flag for flag in main.get_command(None, "report").params}
    assert flags["hop"].help == option.description
    assert inspect.signature(vocalrs.train).parameters["kind"].default == "hmm"


def test_every_command_prints_help(cli):
    for name in main.list_commands(None):
        assert "--help" in cli(name, "--help").stdout


@pytest.mark.slow
def test_main_help_imports_no_numerical_library():
    script = "import sys, vocalrs.ui.cli; vocalrs.ui.cli.main(['--help'], standalone_mode=False);"
    script += "print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "train-detector" in output
    assert not {"numpy", "matplotlib", "soundfile"} & set(output)
