import os
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import settings

import vocalrs
from support import browsing, datasets
from support.songs import write_songs
from vocalrs.ui.cli import main

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("deep", deadline=None, max_examples=1000, database=None)
settings.load_profile("quick")


@pytest.fixture
def data():
    if not datasets.DATA.is_dir():
        # In CI the recordings must be there: a skip would hide that nothing was tested.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is absent")
    return datasets.DATA


@pytest.fixture
def golden(data):
    return data.parent / "htk" / "golden"


@pytest.fixture
def htk():
    if not shutil.which("HCopy"):
        pytest.skip("HTK's tools are not on PATH")


@pytest.fixture
def bird(tmp_path):
    vocalrs.examples.bird_trill().save(tmp_path / "bird.wav")
    return tmp_path / "bird.wav"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="x.wav"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def songs(tmp_path_factory):
    """Five synthetic songs of twelve calls each, with their `labels.csv` beside them."""
    return write_songs(tmp_path_factory.mktemp("songs"), range(5))


@pytest.fixture(scope="session")
def model(songs):
    return vocalrs.train(songs[:24])


@pytest.fixture(scope="module")
def browser():
    if not browsing.CHROMIUM:
        # In CI it must be there: a skip would hide that nothing was tested.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with browsing.launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="session")
def bats(tmp_path_factory):
    """A model of three species, which call at 45, 55 and 27 kHz."""
    library = tmp_path_factory.mktemp("library")
    for label, pitch_hz in {"common": 45_000, "soprano": 55_000, "serotine": 27_000}.items():
        for factor in (0.98, 1.02):
            vocalrs.examples.bat_pass(pitch_hz * factor).save(library / label / f"{factor}.wav")
    return vocalrs.train(library)


def pytest_collection_modifyitems(items):
    """Marks each test by the fixtures that it uses, so that `make test-quick` can deselect it."""
    for item in items:
        for fixture, marker in (("browser", "browser"), ("data", "real_data")):
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(marker)
