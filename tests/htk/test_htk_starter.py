import subprocess
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from support.htk_config import compute_filter_weight_sums, parse_config
from vocalrs import Settings
from vocalrs.htk import hcopy
from vocalrs.htk.starter import write_starter_files


@pytest.mark.slow
@given(
    st.sampled_from([250, 1014, 4000, 7518, 44_100, 250_000, 300_000, 384_002, 441_000, 10**6]),
    st.floats(0.5, 4.7),
    st.floats(0.001, 1),
    st.floats(0, 0.48),
    st.floats(0.001, 0.6),
)
def test_format_config_stays_within_hcopy_limits(rate, log_frame, hop_fraction, low, width):
    frame = 10**log_frame / rate
    settings = Settings(frame, frame * hop_fraction, 5, (low * rate, (low + width) * rate))
    front_end, changes = hcopy.find_nearest_front_end(settings, rate)
    values = parse_config(hcopy.format_config(front_end, changes))
    period, hop, window = 1e7 / rate, int(values["TARGETRATE"]), int(values["WINDOWSIZE"])
    assert (hop // period, window // period) == (front_end.hop, front_end.window)
    assert period < hop <= 1_000_000
    assert hop <= window <= 100 * hop
    assert 0 <= float(values["LOFREQ"]) < float(values["HIFREQ"]) < rate / 2
    assert 2 <= int(values["NUMCEPS"]) < int(values["NUMCHANS"])
    assert min(compute_filter_weight_sums(values, rate)) > 0.05
    assert settings.in_samples(rate) == (front_end.window, front_end.hop) or changes


def test_to_htk_shortens_a_hop_over_100_ms_and_warns(tmp_path):
    result = vocalrs.estimate(vocalrs.examples.elephant_rumble(), hop=0.2)
    with pytest.warns(vocalrs.VocalrsWarning, match="cannot take a hop of 200 ms"):
        config, _ = result.to_htk(tmp_path)
    assert parse_config(config.read_text())["TARGETRATE"] == "1000000"
    assert "# HCopy cannot take a hop" in config.read_text()


def test_to_htk_writes_a_left_to_right_prototype(bird, tmp_path):
    result = vocalrs.estimate(bird)
    config, prototype = (path.read_text() for path in result.to_htk(tmp_path / "new" / "htk"))
    assert f"<VECSIZE> {3 * (int(parse_config(config)['NUMCEPS']) + 1)} <MFCC_0_D_A>" in prototype
    assert prototype.count("<STATE>") == result.n_states
    size, *numbers = prototype.split("<TRANSP>")[1].split()[:-1]
    transitions = np.array(numbers, float).reshape(int(size), result.n_states + 2)
    assert transitions.sum(axis=1).tolist() == [1] * (result.n_states + 1) + [0]
    assert (np.diag(transitions, 1) > 0).all()


def test_to_htk_keeps_edited_files_without_overwrite(bird, tmp_path):
    result = vocalrs.estimate(bird)
    config, _ = result.to_htk(tmp_path)
    result.to_htk(tmp_path)
    config.write_text("mine")
    with pytest.raises(vocalrs.VocalrsError, match="overwrite"):
        result.to_htk(tmp_path)
    assert config.read_text() == "mine"
    result.to_htk(tmp_path, overwrite=True)
    assert "TARGETRATE" in config.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["robust", "thesis"])
@pytest.mark.parametrize("example", ["bird_trill", "elephant_rumble", "bat_sweep"])
def test_write_starter_files_output_is_accepted_by_htk(htk, tmp_path, example, method):
    audio = getattr(vocalrs.examples, example)()
    audio.save(tmp_path / "call.wav")
    settings = vocalrs.estimate(audio, method=method).settings
    with warnings.catch_warnings(action="ignore"):
        write_starter_files(tmp_path, settings, audio.sample_rate, overwrite=False)
    (tmp_path / "trained").mkdir()
    for command in ("HCopy -C hcopy.cfg call.wav call.mfc", "HInit -m 1 -M trained proto call.mfc"):
        subprocess.run(command.split(), cwd=tmp_path, check=True)

    front_end, _ = hcopy.find_nearest_front_end(settings, audio.sample_rate)
    features = np.fromfile(tmp_path / "call.mfc", ">f4", offset=12).reshape(
        -1, front_end.vector_size
    )
    assert len(features) == (len(audio.samples) - front_end.window) // front_end.hop + 1
    assert (features.std(axis=0) > 1e-3).all()


def test_read_config_applies_includes_and_module_precedence(tmp_path):
    (tmp_path / "base.cfg").write_text("TARGETKIND = MFCC\nTARGETRATE = 1e5\nWINDOWSIZE = 250000")
    (path := tmp_path / "a.cfg").write_text(
        '#include "base.cfg"\nHPARM: NUMCHANS = 24 # ours\nNUMCHANS = 22\nHREC: NUMCHANS = 40'
    )
    front_end = hcopy.build_front_end(config := hcopy.read_config(path), 16_000)
    assert (config["NUMCHANS"], front_end.window) == ("24", 400)


def test_build_front_end_rejects_an_unsupported_value():
    config = {"TARGETKIND": "MFCC", "TARGETRATE": "1e5", "WINDOWSIZE": "250000"}
    with pytest.raises(vocalrs.OptionError, match="V1COMPAT = T is not supported"):
        hcopy.build_front_end(config | {"V1COMPAT": "T"}, 16_000)


def test_read_config_rejects_a_recursive_include(tmp_path):
    (path := tmp_path / "a.cfg").write_text('#include "a.cfg"')
    with pytest.raises(vocalrs.FileError, match="includes itself"):
        hcopy.read_config(path)
