"""Relative paths in tables, and the entries of a directory that are no tables of calls."""

import shutil

import crowsetta
import pytest

import vocalrs
from vocalrs import Call, TableError, load_calls, save_calls

pytestmark = pytest.mark.filterwarnings("error::vocalrs.VocalrsWarning")


@pytest.fixture
def project(tmp_path):
    """Two recordings of one name, in project/card/a and project/card/b."""
    for site in "ab":
        vocalrs.examples.bird_trill().save(tmp_path / "project" / "card" / site / "rec.wav")
    (tmp_path / "project" / "tables").mkdir()
    return tmp_path / "project"


def make_calls(card):
    return [Call(card / site / "rec.wav", 0.1, 0.2, site) for site in "ab"]


def test_save_calls_writes_raven_paths_relative_to_the_table(project):
    save_calls(make_calls(project / "card"), table := project / "tables" / "all.selections.txt")
    frame = crowsetta.formats.bbox.Raven.from_file(table).df
    assert frame["Begin Path"].tolist() == ["../card/a/rec.wav", "../card/b/rec.wav"]
    assert frame["Begin File"].tolist() == ["rec.wav", "rec.wav"]


@pytest.mark.parametrize("name", ["all.selections.txt", "rec.selections.txt", "all.csv"])
def test_load_calls_uses_the_recordings_of_a_copied_project(project, tmp_path, name):
    save_calls(make_calls(project / "card"), project / "tables" / name)
    copy = shutil.copytree(project, tmp_path / "copy")
    assert load_calls(copy / "tables" / name) == make_calls(copy / "card")


def test_load_calls_prefers_audio_to_a_path_that_leaves_it(project):
    save_calls(make_calls(project / "card"), table := project / "tables" / "all.csv")
    copy = shutil.copytree(project / "card", project / "cleaned")
    assert load_calls(table, audio=copy) == make_calls(copy)


def test_load_calls_joins_a_relative_indir(project):
    (table := project / "tables" / "id.csv").write_text(
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,AUTO ID\n"
        "../card,a,rec.wav,0,0.4,X\n..\\card,b,rec.wav,0,0.4,X"
    )
    assert [x.file for x in load_calls(table)] == [x.file for x in make_calls(project / "card")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("calls.effort.jsonl", '{"file": "card/a/rec.wav"}'),
        ("deployments.csv", "path,site,start,end,type\ncard/a,Pond,20250301,20250302,forest"),
        ("sites.csv", "path,site\ncard/a,Pond"),
        ("sites.csv", "Path;Site;latitude;start;end\ncard/*;Pond;52,1;2025-03-01;2025-03-09"),
        ("sites.csv", "path,site,start,end,triggered\ncard/a,Pond,,,true"),
    ],
)
def test_load_calls_skips_effort_and_deployments_without_a_note(project, name, text):
    save_calls(calls := make_calls(project / "card"), project / "calls.csv")
    (project / name).write_text(text)
    assert load_calls(project) == calls


def test_load_calls_rejects_a_named_deployments_table(project):
    (project / "sites.csv").write_text("path,site\ncard/a,Pond")
    with pytest.raises(TableError, match="lists deployments"):
        load_calls(project / "sites.csv")


def test_measure_finds_the_calls_under_a_single_subdirectory(songs, tmp_path):
    (tmp_path / "Data").mkdir()
    shutil.copy(songs[0].file, tmp_path / "Data")
    assert vocalrs.measure(tmp_path)["label"] == [None] * 12


@pytest.mark.slow
def test_train_labels_the_clips_of_a_single_subdirectory(songs, tmp_path):
    for i, call in enumerate([x for x in songs if x.label == songs[0].label][:6]):
        vocalrs.read_audio(call).save(tmp_path / "trill" / f"{i}.wav")
    assert list(vocalrs.train(tmp_path).labels) == ["trill"]
