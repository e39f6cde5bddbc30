"""How results display in a notebook: HTML tables, data frames and plots."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import vocalrs
from vocalrs import examples

MARKUP = "<b>$x^$</b>"


@pytest.fixture(scope="module")
def markup_calls(songs):
    return [replace(call, label=MARKUP) if call.label == "rise" else call for call in songs[:24]]


@pytest.mark.slow
def test_repr_html_escapes_labels(markup_calls):
    scores = vocalrs.evaluate(markup_calls, folds=2)
    tuned = vocalrs.Tuning(**scores.settings.values(), trials={scores.settings: scores})
    for result in (
        vocalrs.recommend(markup_calls),
        scores,
        vocalrs.compare(markup_calls, markup_calls),
    ):
        assert "&lt;b&gt;$x^$" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    assert f"{scores.accuracy:.1%}" in tuned._repr_html_()


def test_settings_repr_html_shows_values_with_units():
    assert "<th>hop</th><td>10 ms</td>" in vocalrs.Settings(0.025, 0.01, 3)._repr_html_()


def test_estimate_repr_html_shows_the_state_count(markup_calls):
    estimate = vocalrs.estimate(markup_calls[0])
    assert f"<th>HMM states</th><td>{estimate.n_states}, likely" in estimate._repr_html_()


def test_to_pandas_converts_calls(songs):
    calls = [replace(songs[0], extra={"site": "NA", "label": "own"}), replace(songs[1], label=None)]
    frame = vocalrs.to_pandas(calls)
    assert frame["onset_s"].tolist() == [call.onset for call in calls]
    assert frame.loc[0, ["label", "site", "label (extra)"]].tolist() == [
        calls[0].label,
        "NA",
        "own",
    ]
    assert frame["label"].isna().tolist() == [False, True]
    assert frame["score"].dtype == float


def test_to_pandas_gives_call_columns_for_no_calls():
    assert "offset_s" in vocalrs.to_pandas([])


def test_to_pandas_converts_a_contour(songs):
    contour = vocalrs.instantaneous_frequency(songs[0])
    np.testing.assert_array_equal(vocalrs.to_pandas(contour)["frequency_hz"], contour.frequency)


def test_to_pandas_converts_a_table(songs):
    assert len(vocalrs.to_pandas(vocalrs.measure(songs[:3]))) == 3


def test_to_pandas_rejects_a_path():
    with pytest.raises(vocalrs.OptionError):
        vocalrs.to_pandas("labels.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("audio", "units"),
    [(examples.elephant_rumble, ("s", "Hz")), (examples.bat_sweep, ("ms", "kHz"))],
)
def test_plot_uses_ax_and_scales_its_units(audio, units):
    estimate = vocalrs.estimate(audio())
    for result in (estimate, estimate.contour):
        ax = Figure().subplots()
        assert result.plot(ax=ax) is ax.figure
        assert (ax.get_xlabel(), ax.get_ylabel()) == (
            f"Time ({units[0]})",
            f"Frequency ({units[1]})",
        )
        assert ax.images[0].get_cmap().name == "magma"


@pytest.mark.slow
def test_recommendation_plot_has_a_row_for_each_class(markup_calls, tmp_path):
    settings, ax = vocalrs.recommend(markup_calls), Figure().subplots()
    settings.plot(tmp_path / "spread.png", ax=ax)
    assert ax.get_xlabel() == "Frame length (ms)"
    assert [x.get_text() for x in ax.get_yticklabels()][:2] == ["all calls", MARKUP]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(1000 * settings.frame_length)


@pytest.mark.slow
def test_cli_import_does_not_load_bokeh_pandas_or_matplotlib():
    script = (
        "import sys, vocalrs.ui.cli; print({'bokeh', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
