"""Passes, their species, and what a survey hands to other programs."""

import csv
import struct

import guano
import numpy as np
import pytest
from scipy.signal import resample_poly

import vocalrs
from support.stored_models import write_pass
from vocalrs import Audio, AudioError, OptionError, VocalrsWarning, examples

pytestmark = pytest.mark.slow

RATE = 384_000


def synthesise_sweeps(times, pitch, seconds=0.005, length=3):
    samples, progress = np.zeros(length * RATE), np.linspace(0, 1, round(seconds * RATE))
    call = (
        0.2
        * np.sin(np.pi * progress) ** 0.7
        * np.sin(2 * np.pi * np.cumsum(pitch * (1 + np.exp(-6 * progress))) / RATE)
    )
    for time in times:
        samples[round(time * RATE) :][: len(progress)] += call
    return samples


def write_with_noise(path, samples, rate=RATE):
    Audio(samples + np.random.default_rng(0).normal(0, 0.003, len(samples)), rate).save(path)
    return path


def test_survey_separates_simultaneous_passes_of_two_species(bats, tmp_path):
    both = synthesise_sweeps(np.arange(0.1, 2.5, 0.1), 45_000) + synthesise_sweeps(
        np.arange(0.13, 2.5, 0.1), 27_000
    )
    table = vocalrs.survey(
        write_with_noise(tmp_path / "two.wav", both), model=bats, passes=tmp_path / "p.csv"
    )
    assert {(row["pass"], row["label"]) for row in table} == {(1, "common"), (2, "serotine")}
    assert set(table.recordings[0]["species"].split("; ")) == {"common", "serotine"}
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert [(x["n_calls"], round(float(x["interval_s"]), 2)) for x in rows] == [("24", 0.1)] * 2


def test_survey_ends_a_pass_at_a_pause_and_labels_a_new_species_unknown(bats, tmp_path):
    file = write_pass(tmp_path / "three.wav", [45_000, 80_000, 45_000]).file
    table = vocalrs.survey(file, model=bats)
    assert table.recordings[0]["pass_counts"] == {"common": 2, "unknown": 1}
    assert table["label"] == ["common"] * 10 + [None] * 10 + ["common"] * 10


@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
def test_survey_counts_real_buzzes_but_not_bush_cricket_ticks(data):
    bats = sorted(data.glob("bat-species-eu/[DN]*FeedingBuzz.flac"))
    assert vocalrs.survey(bats).recordings["n_buzzes"] == [1, 1, 1]
    cricket = list(data.glob("bat-recorders/Car300711-*.wav"))
    assert vocalrs.survey(cricket).recordings["n_buzzes"] == [0]


def test_survey_counts_a_feeding_buzz_once_within_its_pass(tmp_path):
    approach = 1 + np.cumsum(np.geomspace(0.07, 0.012, 8))
    buzz = approach[-1] + 0.006 * np.arange(1, 20)
    samples = synthesise_sweeps([*np.arange(0.1, 1.05, 0.1), *np.arange(1.7, 2.5, 0.1)], 45_000)
    samples += synthesise_sweeps(approach, 45_000, 0.003) + synthesise_sweeps(buzz, 35_000, 0.001)
    (line,) = vocalrs.survey(write_with_noise(tmp_path / "buzz.wav", samples)).recordings
    assert (line["n_passes"], line["n_buzzes"]) == (1, 1)


def test_survey_counts_no_buzz_in_steady_calls(tmp_path):
    steady = write_with_noise(
        tmp_path / "steady.wav", synthesise_sweeps(np.arange(0.1, 2.5, 0.1), 45_000)
    )
    assert vocalrs.survey(steady).recordings["n_buzzes"] == [0]


def test_survey_reports_undeclared_time_expansion(bats, tmp_path):
    expanded_path = write_with_noise(
        tmp_path / "slowed.wav", examples.bat_pass().samples, RATE // 10
    )
    (row,) = vocalrs.survey(expanded_path, model=bats)
    assert "--time-expansion 10" in row["error"]
    with pytest.raises(AudioError, match="slowed"):
        bats.annotate(expanded_path)
    assert vocalrs.survey(expanded_path, model=bats, time_expansion=10)["label"] == ["common"] * 10
    with pytest.warns(VocalrsWarning, match=r"(?s)looks slowed.*slowed\.wav"):
        vocalrs.survey(expanded_path)


def test_survey_warns_of_species_above_the_usable_band(bats, tmp_path):
    low = write_with_noise(
        tmp_path / "low.wav", resample_poly(examples.bat_pass(27_000).samples, 1, 4), 96_000
    )
    with pytest.warns(
        VocalrsWarning, match=r"(?s)cannot show common, soprano.*record at.*low\.wav"
    ):
        assert vocalrs.survey(low, model=bats).recordings["species"] == ["serotine"]


def test_survey_tags_copies_and_preserves_their_other_data(bats, tmp_path):
    examples.bat_pass().save(original := tmp_path / "card" / "pond" / "20240601_013000.wav")
    silent = write_with_noise(tmp_path / "card" / "lane" / "quiet.wav", np.zeros(RATE))
    tags = b"GUANO|Version: 1.0\nMake: Acme\nSpecies Manual ID: PIPPIP\nSpecies Auto ID: old\n"
    private_chunk = b"acme\3\0\0\0xyz\0"
    body = (
        original.read_bytes()[8:]
        + private_chunk
        + b"guan"
        + struct.pack("<I", len(tags))
        + tags
        + b"\0" * (len(tags) % 2)
    )
    original.write_bytes(before := b"RIFF" + struct.pack("<I", len(body)) + body)
    vocalrs.survey(
        tmp_path / "card", model=bats, copy_to=tmp_path / "sorted", id_csv=tmp_path / "id.csv"
    )

    assert original.read_bytes() == before
    read = guano.GuanoFile(str(copy := tmp_path / "sorted/common/pond" / original.name))
    assert (read["Species Auto ID"], read["Species Manual ID"], read["Make"]) == (
        "common",
        "PIPPIP",
        "Acme",
    )
    assert read["Timestamp"].isoformat() == "2024-06-01T01:30:00"
    assert private_chunk in copy.read_bytes()
    assert np.array_equal(vocalrs.read_audio(copy).samples, vocalrs.read_audio(original).samples)
    assert (
        guano.GuanoFile(str(tmp_path / "sorted/noise/lane" / silent.name))["Species Auto ID"]
        == "Noise"
    )
    rows = list(csv.DictReader((tmp_path / "id.csv").read_text().splitlines()))
    assert [(x["FOLDER"], x["AUTO ID"], x["PULSES"], x["DATE-12"]) for x in rows] == [
        ("lane", "Noise", "0", ""), ("pond", "common", "10", "2024-05-31"),
    ]  # fmt: skip


def test_survey_refuses_to_copy_into_its_input_directory(tmp_path):
    examples.bat_pass().save(tmp_path / "card" / "pass.wav")
    with pytest.raises(OptionError, match="among the recordings"):
        vocalrs.survey(tmp_path / "card", copy_to=tmp_path / "card" / "sorted")


@pytest.mark.parametrize("has_bat", [True, False])
def test_history_gives_zeros_for_an_undetected_species(bats, tmp_path, has_bat):
    silent = np.random.default_rng(0).normal(0, 1e-3, RATE)
    write_with_noise(tmp_path / "pond/20240601_220000.wav", silent)
    second = examples.bat_pass().samples if has_bat else silent
    write_with_noise(tmp_path / "pond/20240602_220000.wav", second)
    tables = {"output": tmp_path / "calls.csv", "summary": tmp_path / "files.csv"}
    survey = vocalrs.survey(tmp_path / "pond", model=bats, **tables)
    expected = [[x, "pond", 0, int(has_bat and x == "common")] for x in bats.labels]
    for source in (survey, tables["output"]):
        assert [list(row.values()) for row in vocalrs.activity(source).history()] == expected


def test_activity_excludes_recordings_shorter_than_50_ms(tmp_path):
    examples.bat_pass().save(tmp_path / "20240601_220000.wav")
    write_with_noise(tmp_path / "20240602_220000.wav", np.zeros(256))
    with pytest.warns(VocalrsWarning, match="not counted"):
        assert vocalrs.activity(vocalrs.survey(tmp_path))["night"] == ["2024-06-01"]


def test_survey_names_real_bats_but_not_insects_or_held_out_species(data):
    calls = vocalrs.load_calls(data / "bat-tadarida" / "labels.csv")
    held_out_species = "Barbastella barbastellus"
    model = vocalrs.train([call for call in calls if call.label != held_out_species])
    truth = {str(call.file): call.label for call in calls if call.label != held_out_species}
    for line in vocalrs.survey(data / "bat-tadarida", model=model).recordings:
        species = set((line["species"] or "noise").split("; ")) - {"noise", "unknown"}
        assert truth[line["file"]] in species if line["file"] in truth else not species


def test_survey_does_not_name_a_recorders_click_as_barbastelle(data):
    model = vocalrs.train(data / "bat-tadarida" / "labels.csv")
    (line,) = vocalrs.survey(
        next(data.glob("bat-recorders/**/Audiomoth.WAV")), model=model
    ).recordings
    assert "Barbastella" not in line["species"]


def test_train_fits_no_pass_classifier_for_syllables_or_mouse_calls(data, model):
    assert model.passes is None
    mouse = next(data.glob("*mouse*"))
    assert vocalrs.train(vocalrs.load_calls(mouse)[:150]).passes is None


def test_train_stores_no_search_for_several_bat_species(bats, tmp_path):
    bats.save(tmp_path / "bats.vocalrs")
    loaded = vocalrs.load_model(tmp_path / "bats.vocalrs")
    assert loaded.annotator is None
    assert [call.label for call in loaded.annotate(examples.bat_pass())] == ["common"] * 10
