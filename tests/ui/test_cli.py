"""The commands estimate, contour and demo, and their exit statuses."""

import csv
import io
import json
import subprocess
import sys

import pytest

import vocalrs


@pytest.mark.slow
def test_estimate_prints_plots_and_writes_htk_files(cli, bird, tmp_path):
    result = cli("estimate", bird, "--plot", "why.png", "--htk", "htk")
    assert result.stdout == f"{vocalrs.estimate(bird)}\n"
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    assert {path.name for path in (tmp_path / "htk").iterdir()} == {"hcopy.cfg", "proto"}


def test_estimate_reports_a_missing_input_and_continues(cli, bird):
    result = cli("estimate", "missing.wav", bird, "--json", status=1)
    failed, succeeded = map(json.loads, result.stdout.splitlines())
    assert "missing.wav" in failed["error"]
    assert succeeded["hop"] == vocalrs.estimate(bird).hop
    assert "missing.wav" in result.stderr


def test_estimate_exits_with_2_for_an_invalid_option(cli, bird):
    assert "above zero" in cli("estimate", bird, "--step", "-1", status=2).stderr
    cli("estimate", bird, "--windows", "a,b", status=2)


def test_estimate_prints_a_note_when_htk_needs_another_hop(cli):
    vocalrs.examples.elephant_rumble().save("rumble.wav")
    assert "Note: HCopy" in cli("estimate", "rumble.wav", "--hop", "0.2", "--htk", "htk").stderr


def test_contour_prints_csv(cli, bird):
    rows = list(csv.DictReader(io.StringIO(cli("contour", bird, "--step", "0.01").stdout)))
    assert len(rows) == 45
    assert rows[0]["frequency_hz"] == ""
    assert abs(float(rows[18]["frequency_hz"]) - 5000) < 5


def test_contour_prints_null_for_an_unknown_frequency_in_json(cli, bird):
    assert json.loads(cli("contour", bird, "--json").stdout)["frequency"][0] is None


def test_estimate_reads_a_saved_contour_and_a_settings_file(cli, bird, tmp_path):
    (tmp_path / "s.toml").write_text("version = 1\nmethod = 'thesis'\nstate_threshold = 5\n")
    cli("contour", bird, "--settings", "s.toml", "-o", "bird.npz")
    result = json.loads(cli("estimate", "bird.npz", "--settings", "s.toml", "--json").stdout)
    assert result["n_states"] == vocalrs.estimate(bird, method="thesis", state_threshold=5).n_states


def test_commands_do_not_overwrite_an_input(cli, bird):
    original = bird.read_bytes()
    for arguments in (("contour", "-o"), ("estimate", "-o"), ("estimate", "--plot")):
        assert "also an input" in cli(*arguments, "./bird.wav", bird, status=1).stderr
    assert bird.read_bytes() == original


@pytest.mark.slow
def test_demo_prints_the_paths_of_its_plots(cli, tmp_path):
    printed = cli("demo").stdout
    plot_paths = list(tmp_path.glob("vocalrs-demo/*.png"))
    assert len(plot_paths) == 4
    assert all(path.name in printed for path in plot_paths)


@pytest.mark.slow
def test_cli_import_does_not_load_matplotlib():
    script = "import sys, vocalrs.ui.cli; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
