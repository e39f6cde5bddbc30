"""An output is replaced only by one from the same recording, and holds no absolute path."""

import shutil
import struct
from dataclasses import replace
from pathlib import Path

import guano
import pytest

import vocalrs
from support.survey_files import append_chunks, read_rows, write_bat_pass
from vocalrs import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")

OUTPUTS = {"copy_to": "out/sorted", "raven": "out/raven"}


@pytest.fixture(autouse=True)
def run_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write_card(directory, pitches_hz, seed=0):
    for hour, pitch_hz in enumerate(pitches_hz, 20):
        write_bat_pass(Path(directory, f"20240601_{hour}0000.wav"), pitch_hz, seed=seed)
    return directory


def read_outputs():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("second_directory", ["pond", "lane"])
def test_survey_keeps_the_first_cards_copies_and_tables(bats, has_cache, second_directory):
    vocalrs.survey(write_card("lane", [27_000, 45_000, None]), model=bats, **OUTPUTS)
    first_outputs = read_outputs()
    if not has_cache:
        shutil.rmtree("cache")
    write_card(second_directory, [45_000, 45_000, 55_000], seed=1)
    vocalrs.survey(second_directory, model=bats, **OUTPUTS)
    outputs = read_outputs()
    assert outputs.items() >= first_outputs.items()
    assert len(outputs) == 12
    vocalrs.survey(second_directory, model=bats, **OUTPUTS)
    assert read_outputs() == outputs


def test_survey_keeps_the_table_of_identical_audio_at_another_site():
    for site in ("lane", "pond"):
        vocalrs.survey(write_card(site, [45_000]), raven="raven")
    assert {call.file.parent.name for call in vocalrs.load_calls("raven")} == {"lane", "pond"}


@pytest.mark.slow
def test_survey_replaces_a_moved_recordings_own_outputs(bats):
    vocalrs.survey(write_card("lane", [45_000]), **OUTPUTS)
    vocalrs.survey(Path("lane").rename("moved"), model=bats, **OUTPUTS)
    assert sorted(path.as_posix() for path in read_outputs()) == [
        "out/raven/20240601_200000.vocalrs.selections.txt",
        "out/sorted/common/20240601_200000.wav",
    ]


@pytest.mark.slow
def test_survey_backs_up_another_cards_tables_but_not_its_own():
    outputs = {"output": "out/calls.csv", "summary": "out/files.csv", "id_csv": "out/id.csv"}
    vocalrs.survey(write_card("lane", [45_000]), **outputs)
    vocalrs.survey(write_card("lane", [45_000, 27_000]), **outputs)
    first_outputs = read_outputs()
    assert len(first_outputs) == 4
    vocalrs.survey(write_card("pond", [55_000]), **outputs)
    assert {x: Path(f"{x}.1.bak").read_bytes() for x in first_outputs} == first_outputs


@pytest.mark.slow
def test_survey_writes_no_absolute_path(bats, tmp_path):
    Path(write_card("card", [45_000, None]), "empty.wav").touch()
    names = {"output": "calls.csv", "summary": "files.jsonl", "passes": "p.csv", "id_csv": "id.csv"}
    outputs = {option: tmp_path / "out" / name for option, name in names.items()}
    vocalrs.survey(tmp_path / "card", model=bats, **outputs, **OUTPUTS)
    vocalrs.activity("out/calls.csv", clock_times="out/times.csv")
    vocalrs.measure("out/calls.csv", output="out/measures.csv")
    assert [x for x, content in read_outputs().items() if tmp_path.name.encode() in content] == []


@pytest.mark.slow
@pytest.mark.parametrize("table", ["calls.csv", "id.csv", "raven"])
def test_load_calls_finds_the_recordings_of_a_copied_project(bats, tmp_path, table):
    outputs = {"output": "calls.csv", "id_csv": "id.csv", "raven": "raven"}
    outputs = {option: f"project/results/{name}" for option, name in outputs.items()}
    vocalrs.survey(write_card("project/card", [45_000]), model=bats, **outputs)
    shutil.copytree("project", "copy")
    files = {call.file for call in vocalrs.load_calls(f"copy/results/{table}")}
    assert files == {tmp_path / "copy/card/20240601_200000.wav"}


def test_load_calls_finds_the_recordings_of_a_table_behind_a_symbolic_link(tmp_path):
    Path("disk/deep/results").mkdir(parents=True)
    Path("results").symlink_to("disk/deep/results")
    vocalrs.survey(write_card("card", [45_000]), output="results/calls.csv")
    for table in ("results/calls.csv", "disk/deep/results/calls.csv"):
        assert vocalrs.load_calls(table)[0].file == tmp_path / "card/20240601_200000.wav"


def test_survey_writes_wamd_time_and_expansion_into_a_copys_guano():
    vocalrs.Audio(vocalrs.examples.bat_pass().samples, 38_400).save(file := Path("card/a.wav"))
    timestamp = b"2024-06-01 22:10:05+01:00"
    wamd = struct.pack("<HI", 5, len(timestamp)) + timestamp + struct.pack("<HIH", 15, 2, 10)
    vocalrs.survey(append_chunks(file, wamd=wamd), copy_to="sorted")
    fields = guano.GuanoFile("sorted/unknown/a.wav", strict=True)
    assert (fields["TE"], fields["Samplerate"]) == (10, 384_000)
    assert fields["Timestamp"].isoformat() == "2024-06-01T22:10:05+01:00"


@pytest.mark.slow
@pytest.mark.parametrize("label", ["Pipistrelle, common", "common\npipistrelle", "Serotine"])
def test_survey_refuses_a_label_that_copies_cannot_hold_before_any_work(bats, label):
    model = replace(bats, labels=(label, *bats.labels[1:]))
    with pytest.raises(OptionError, match="rename"):
        vocalrs.survey(write_card("card", [45_000]), model=model, copy_to="sorted")
    assert not Path("sorted").exists()


def test_survey_avoids_a_directory_name_that_windows_reserves(bats):
    model = replace(bats, labels=("CON", *bats.labels[1:]))
    vocalrs.survey(write_card("card", [45_000]), model=model, copy_to="sorted", id_csv="id.csv")
    assert [path.name for path in Path("sorted").iterdir()] == ["CON_"]
    assert read_rows(Path("id.csv"))[0]["AUTO ID"] == "CON"
