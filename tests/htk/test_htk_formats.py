import os
import shutil
import struct
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from vocalrs import FileError, htk

VECTORS = np.random.default_rng(0).normal(size=(7, 3)).astype(np.float32) * [1, 50, 0]
MODEL = """~o<VecSize> 2<USER_D><DIAGC> ~v floor <VARIANCE> 2 0.01 0.01
~s "shared" <MEAN> 2 5 6 <VARIANCE> 2 1 2
~t 'steps' <TRANSP> 4  0 1 0 0  0 0.6 0.4 0  0 0 0.5 0.5  0 0 0 0
~h "\\303\\245" <BEGINHMM> <NUMSTATES> 4
<STATE> 2 <NUMMIXES> 3 <MIXTURE> 1 0.25 <MEAN> 2 0 1 ~v floor <GCONST> 99
<MIXTURE> 3 0.75 <MEAN> 2 1e-1 -2 <VARIANCE> 2 3 4
<STATE> 3 ~s "shared" ~t steps <ENDHMM>
"""
LABELS = '#!MLF!#\n"*/a.rec"\n0 30000000000 up[2] -1.5 up\n///\n"1"\n.\n"*/b.rec"\n.\n'


def flatten_parameters(models):
    parts = [*models.variances.values()]
    for model in models.models.values():
        parts += [model.transitions, *(x for state in model.states for x in vars(state).values())]
    return np.concatenate([np.zeros(0), *(part.ravel() for part in parts)])


def test_write_parameters_reproduces_htk_files_exactly(golden, tmp_path):
    paths = [path for path in golden.rglob("*.htk") if "compressed" not in path.name]
    assert len(paths) > 70
    for path in paths:
        htk.write_parameters(tmp_path / "x", htk.read_parameters(path), checksum="crc" in path.name)
        assert (tmp_path / "x").read_bytes() == path.read_bytes()


def test_write_parameters_compresses_as_hcopy_does(golden, tmp_path):
    plain, packed = (
        golden / f"frontend/chirp_16000.{name}.htk" for name in ("mfcc", "mfcc_compressed")
    )
    htk.write_parameters(tmp_path / "x", htk.read_parameters(plain), checksum=True, compressed=True)
    assert (tmp_path / "x").read_bytes()[:12] == packed.read_bytes()[:12]
    for path in (packed, tmp_path / "x"):
        assert_allclose(
            htk.read_parameters(path).vectors, htk.read_parameters(plain).vectors, atol=1e-3
        )


@pytest.mark.parametrize("binary", [False, True])
def test_write_models_round_trips_htk_files(golden, tmp_path, binary):
    names = {"up", "down", "arch", "sil", "hmmdefs", "hmmdefs.bin", "macros", "options", "vFloors"}
    paths = [path for path in golden.rglob("*") if path.name in names]
    assert len(paths) == 46
    for path in paths:
        models = htk.read_models(path)
        htk.write_models(tmp_path / "x", models, binary=binary)
        again = htk.read_models(tmp_path / "x")
        assert (again.kind, again.vector_size, list(again.models)) == (
            models.kind,
            models.vector_size,
            list(models.models),
        )
        assert_allclose(flatten_parameters(again), flatten_parameters(models), rtol=1e-7)


@pytest.mark.parametrize(("directory_name", "kind"), [("mfcc", "MFCC_0_D_A"), ("user", "USER")])
def test_read_models_gives_equal_text_and_binary_models(golden, directory_name, kind):
    text, binary = (
        htk.read_models(golden / directory_name / "mix1" / x) for x in ("hmmdefs", "hmmdefs.bin")
    )
    assert (text.kind, binary.kind, len(text.models["up"].states)) == (kind, kind, 5)
    assert_allclose(flatten_parameters(text), flatten_parameters(binary), rtol=2e-6)


def test_write_labels_round_trips_htk_files(golden, tmp_path):
    paths = list(golden.rglob("*.mlf"))
    assert len(paths) == 18
    for path in paths:
        htk.write_labels(tmp_path / "x.mlf", htk.read_labels(path))
        assert htk.read_labels(tmp_path / "x.mlf") == htk.read_labels(path)
    best, *others = htk.read_labels(golden / "mfcc/out/mix1.nbest.mlf")["*/arch_6.rec"]
    assert (best, len(others)) == ([htk.Label("arch", 0, 3_100_000, -1293.200317)], 3)


def test_read_models_resolves_macros_escapes_and_missing_components(tmp_path):
    (tmp_path / "x").write_text(MODEL)
    for _ in range(2):
        models = htk.read_models(tmp_path / "x")
        first, second = models.models["å"].states
        assert_array_equal(first.weights, [0.25, 0, 0.75])
        assert_array_equal(first.variances[0], [0.01, 0.01])
        assert_array_equal(second.means, [[5, 6]])
        htk.write_models(tmp_path / "x", models)


@pytest.mark.slow
@given(st.text(min_size=1), st.sampled_from(["x.mlf", "x.lab"]))
def test_write_labels_round_trips_any_name(tmp_path_factory, name, file):
    path, labels = tmp_path_factory.mktemp("labels") / file, [[htk.Label(name, 0, 2**33)]]
    htk.write_labels(path, {"*/x.lab": labels})
    assert list(htk.read_labels(path).values()) == [labels]


@pytest.mark.slow
def test_write_parameters_output_is_readable_by_speech_tools(tmp_path):
    if not shutil.which("ch_track") and not os.environ.get("CI"):
        pytest.skip("Debian's speech-tools is not installed")
    htk.write_parameters(tmp_path / "x.htk", htk.Parameters(VECTORS, 100_000))
    text = subprocess.check_output(
        ["ch_track", "-itype", "htk", "-otype", "ascii", tmp_path / "x.htk"], text=True
    )
    assert_allclose(np.loadtxt(text.splitlines()), VECTORS, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    (directory / "text").write_text(MODEL)
    (directory / "labels").write_text(LABELS)
    htk.write_models(directory / "binary", htk.read_models(directory / "text"), binary=True)
    htk.write_parameters(
        directory / "packed", htk.Parameters(VECTORS, 999), checksum=True, compressed=True
    )
    assert_allclose(htk.read_parameters(directory / "packed").vectors, VECTORS, atol=0.01)
    readers = {
        "text": htk.read_models,
        "binary": htk.read_models,
        "labels": htk.read_labels,
        "packed": htk.read_parameters,
    }
    return {name: (read, (directory / name).read_bytes()) for name, read in readers.items()}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("packed", lambda x: x[:-9], "byte 71: the header claims 80 bytes"),
        ("packed", lambda x: x[:50] + b"?" + x[51:], "byte 78: the checksum"),
        ("packed", lambda x: struct.pack(">i", 2**31 - 1) + x[4:], "claims 12,884,901,896 bytes"),
        ("text", lambda x: x.replace(b"5 6", b"5 x"), "line 2: expected a number"),
        ("text", lambda x: x.replace(b"0.6 0.4", b"0.6 0.6"), "line 4: a row of the transitions"),
        ("text", lambda x: x.replace(b"S> 4", b"S> 2000000000"), "line 4: .*not 2000000000"),
        ("text", lambda x: x.replace(b"<DIAGC>", b"<FULLC>"), "line 1: found FULLC"),
        ("text", lambda x: x[:-9], "cut short"),
        ("binary", lambda x: x[:-20], r"byte \d+: 16 numbers are claimed"),
        ("labels", lambda x: x[:-2], "line 7: .*cut short"),
        ("labels", lambda x: x.replace(b"up[2] -1.5 up", b"5"), "line 3: expected up to two times"),
    ],
)
def test_readers_report_the_position_of_damage(samples, tmp_path, name, damage, cause):
    read, content = samples[name]
    (tmp_path / "x").write_bytes(damage(content))
    with pytest.raises(FileError, match=cause):
        read(tmp_path / "x")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["text", "binary", "labels", "packed"])
@given(st.lists(st.tuples(st.floats(0, 0.999), st.binary(max_size=2)), min_size=1, max_size=3))
def test_readers_return_or_raise_file_error_on_any_damage(samples, tmp_path_factory, name, changes):
    read, content = samples[name]
    for fraction, replacement in changes:
        position = int(fraction * len(content))
        content = content[:position] + replacement + content[position + 1 :]
    (path := tmp_path_factory.mktemp("damaged") / "x").write_bytes(content)
    with suppress(FileError):
        assert read(path) is not None
