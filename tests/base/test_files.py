from pathlib import Path

import numpy as np
import pytest

import vocalrs
from vocalrs import VocalrsError, estimate
from vocalrs._base.files import atomic_write

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("method", ["robust", "thesis"])
@pytest.mark.parametrize("name", ["call.npz", "call.contour"])
@pytest.mark.slow
def test_contour_save_round_trips_the_estimate(bird, tmp_path, method, name):
    vocalrs.instantaneous_frequency(bird, method=method).save(tmp_path / name)
    expected = estimate(bird, method=method, state_threshold=2).to_dict() | {"file": None}
    for source in (vocalrs.load_contour(tmp_path / name), tmp_path / name):
        assert estimate(source, state_threshold=2).to_dict() == expected
    estimate(tmp_path / name).plot(tmp_path / "call.png")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_load_contour_reads_each_version(version):
    contour = vocalrs.load_contour(FIXTURES / f"contour-v{version}.npz")
    assert np.nanpercentile(contour.frequency, 10) == pytest.approx(45_000, rel=0.02)
    assert estimate(contour).n_calls == 1


def test_estimate_rejects_another_method_for_a_contour(bird):
    with pytest.raises(VocalrsError, match="already computed"):
        estimate(vocalrs.instantaneous_frequency(bird), method="thesis")


def test_load_contour_rejects_a_damaged_or_newer_file(tmp_path):
    content = (FIXTURES / "contour-v1.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(content[: len(content) // 2])
    stored = dict(np.load(FIXTURES / "contour-v1.npz"))
    np.savez(tmp_path / "uneven.npz", **stored | {"power": stored["power"][1:]})
    np.savez(tmp_path / "newer.npz", **stored | {"vocalrs_contour": 4})
    for name, cause in {"cut": "damaged", "uneven": "damaged", "newer": "upgrade"}.items():
        with pytest.raises(VocalrsError, match=cause):
            vocalrs.load_contour(tmp_path / f"{name}.npz")


def test_estimate_prefers_keywords_to_a_settings_file(bird, tmp_path):
    text = "\ufeffversion = 1\r\nmethod = 'thesis'\r\nframe_length = 0.01\r\nhop = 0.002\r\n"
    (tmp_path / "s.toml").write_bytes(text.encode())
    result = estimate(bird, settings=tmp_path / "s.toml", overlap_fraction=0.5)
    assert (result.method, result.frame_length, result.hop) == ("thesis", 0.01, 0.005)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "version = 1\nstate_treshold = 3",
            "s.toml: unknown option 'state_treshold'; did you mean",
        ),
        ("version = 1\nstep = 'fine'", "s.toml: step must be a number"),
        ("step = 0.001", "add the line: version = 1"),
        ("version = 2", "upgrade"),
        ("version = ", "not a TOML file"),
    ],
)
def test_estimate_names_the_cause_for_an_invalid_settings_file(bird, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(VocalrsError, match=cause):
        estimate(bird, settings=tmp_path / "s.toml")


def test_atomic_write_keeps_only_the_old_file_on_failure(tmp_path):
    def fail_midway():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("old")
    with pytest.raises(VocalrsError, match="no space left"):
        fail_midway()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
