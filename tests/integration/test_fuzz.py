"""Any input gives a result or a `VocalrsError`. `--hypothesis-profile=deep` tries more inputs."""

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import guano
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import vocalrs
from vocalrs import Call, Settings, VocalrsError, htk
from vocalrs.hmm import Decoder, HmmSet, Rules

pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")

MODELS = Path(__file__).parents[1] / "fixtures" / "models-v1"
SONG = vocalrs.examples.finch_song()[0]
EXCERPT = replace(SONG, samples=SONG.samples[4000:12_000])
REPLACEMENT_TOKENS = [
    *(b"", b"0", b"-1", b"1e400", b"1e-400", b"1e18", b"nan", b"inf", b"9" * 5000, b"99999999"),
    *(b'"', b"\t", b",", b";", b"\n", b"\r", b"\0", b"\\", b"\xff\xfe", b"[", b"{}", b"../"),
    *(b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"true", b"null", b"0.0001"),
]  # fmt: skip


@st.composite
def mutate_bytes(draw, data):
    """Replace tokens, delete or duplicate spans, and overwrite bytes, in the first 3000 bytes."""
    for _ in range(draw(st.integers(1, 3))):
        token_spans = [x.span() for x in re.finditer(rb"[\w.]+|[^\w.]", data[:3000], re.S)] or [
            (0, 0)
        ]
        start, stop = draw(st.sampled_from(token_spans))
        replacement = draw(st.sampled_from(REPLACEMENT_TOKENS) | st.binary(max_size=4))
        operation = draw(st.sampled_from(["swap", "swap", "swap", "overwrite", "cut", "double"]))
        if operation == "overwrite":
            stop = start + len(replacement)
        elif operation != "swap":
            stop = start + draw(st.sampled_from([3, 30, 300, 10**6]))
            replacement = data[start:stop] * 2 * (operation == "double")
        data = data[:start] + replacement + data[stop:]
    return data


def use_table(path):
    calls = vocalrs.load_calls(path)
    vocalrs.compare(calls, calls)
    for name in ("copy.csv", "copy.selections.txt", "copy.TextGrid"):
        vocalrs.save_calls(calls, path.with_name(name))
    [vocalrs.read_audio(call) for call in calls]


def use_recording(path):
    vocalrs.survey([path], summary=path.with_name("summary.csv"), jobs=1)
    vocalrs.read_audio(path)


def use_settings(path):
    with suppress(VocalrsError):
        vocalrs.estimate(EXCERPT, settings=path)
    with suppress(VocalrsError):
        vocalrs.detect(EXCERPT, settings=path)
    vocalrs.features(EXCERPT, settings=path)


def use_htk_models(path):
    model = vocalrs.load_model(path.with_name("hmmdefs"))
    model.identify(EXCERPT), model.annotate(EXCERPT)


def use_model_document(path):
    packed = path.with_suffix("")
    with zipfile.ZipFile(MODELS / packed.name) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, path.read_bytes() if name == "model.json" else old.read(name))
    use_model(packed)


def use_model(path):
    model = vocalrs.load_model(path)
    repr(model), model.to_dict()
    if isinstance(model, vocalrs.Model):
        assert all(0 <= call.score <= 1 for call in model.annotate(EXCERPT))
    else:
        model.detect(vocalrs.examples.bat_sweep())


READERS = {
    **dict.fromkeys(["song.csv", "song.selections.txt", "song.txt", "song.TextGrid"], use_table),
    "tagged.wav": use_recording,
    "settings.toml": use_settings,
    "contour.npz": vocalrs.estimate,
    "hmmdefs": use_htk_models,
    "hcopy.cfg": use_htk_models,
    "sweeps.vocalrs": use_model,
    "sweeps.vocalrs.json": use_model_document,
    "finch.vocalrs.json": use_model_document,
}


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzz")
    EXCERPT.save(song := directory / "song.wav")
    calls = [Call(song, 0.05, 0.1, "a", low_hz=900, high_hz=5000, score=0.5), Call(song, 0.12, 0.2)]
    for name in list(READERS)[:4]:
        vocalrs.save_calls(calls, directory / name)
    EXCERPT.save(directory / "tagged.wav")
    tags = guano.GuanoFile(str(directory / "tagged.wav"))
    tags["GUANO|Version"], tags["TE"], tags["Samplerate"] = "1.0", 10, 320_000
    tags.write(make_backup=False)
    # The metadata goes in front of the samples, where the mutations are.
    content = (directory / "tagged.wav").read_bytes()
    metadata_offset = content.index(b"guan")
    (directory / "tagged.wav").write_bytes(
        content[:36] + content[metadata_offset:] + content[36:metadata_offset]
    )

    Settings(0.01, 0.002, 5, (1000, 8000)).save(directory / "settings.toml")
    estimate = vocalrs.estimate(EXCERPT)
    estimate.contour.save(directory / "contour.npz")
    estimate.to_htk(directory)
    models = dict.fromkeys(["a", "sil"], htk.Model.prototype(2, 39))
    htk.write_models(directory / "hmmdefs", htk.ModelSet(models, 39, "MFCC_0_D_A"))
    for model_path in MODELS.glob("*.vocalrs"):
        (directory / model_path.name).write_bytes(model_path.read_bytes())
        document = re.sub(rb"\s", b"", zipfile.Path(model_path, "model.json").read_bytes())
        (directory / f"{model_path.name}.json").write_bytes(document)
    for name, read in READERS.items():
        if name != "song.TextGrid":
            read(directory / name)
    return directory


@pytest.mark.parametrize("name", READERS)
@given(data=st.data())
def test_readers_raise_only_vocalrs_errors_for_a_damaged_file(valid_files, name, data):
    path = valid_files / name
    original = path.read_bytes()
    try:
        path.write_bytes(data.draw(mutate_bytes(original)))
        with suppress(VocalrsError):
            READERS[name](path)
    finally:
        path.write_bytes(original)


@st.composite
def draw_audio(draw):
    pattern = draw(arrays(np.float32, st.integers(0, 300), elements=st.floats(-1, 1, width=32)))
    samples = np.pad(np.tile(pattern, draw(st.integers(1, 40))), draw(st.integers(0, 3000)))
    scale = draw(st.sampled_from([1, 1, 1, 1e-30, 1e8, 1e11, 1e30, np.nan]))
    rates = st.sampled_from([1, 250, 7518, 32_000, 48_000, 192_000, 384_002, 1e6, 1e8])
    return samples.astype(float) * scale, draw(rates)


MAGNITUDES = st.sampled_from([1e-12, 1e-4, 0.003, 0.05, 1, 20, 900, 3e4, 1e5, 1e12])
BANDS = st.tuples(st.just(0) | MAGNITUDES, MAGNITUDES)
SETTINGS = st.tuples(MAGNITUDES, MAGNITUDES, st.sampled_from([1, 5, 1000]), st.none() | BANDS)


def draw_options(**strategies):
    return st.fixed_dictionaries({}, optional=strategies)


@pytest.mark.slow
@given(draw_audio(), draw_options(band=BANDS, threshold=MAGNITUDES, settings=SETTINGS))
def test_detect_keeps_calls_within_any_array(source, keywords):
    with suppress(VocalrsError):
        keywords |= {"settings": Settings(*keywords["settings"])} if "settings" in keywords else {}
        for call in vocalrs.detect(*source, **keywords):
            assert call.offset <= len(source[0]) / source[1] + 1e-9


@pytest.mark.slow
@given(
    draw_audio(),
    draw_options(
        method=st.sampled_from(["division", "heterodyne", "expansion"]),
        **dict.fromkeys(["factor", "carrier", "output_rate"], MAGNITUDES),
        band=BANDS,
    ),
)
def test_listen_never_clips_any_array(source, keywords):
    # Truncate the input: at a low sample rate, the output could be hours long, and slow to compute.
    samples, rate = (
        source[0][
            : int(source[1] / keywords.get("factor", 1) ** (keywords.get("method") == "expansion"))
        ],
        source[1],
    )
    with suppress(VocalrsError):
        assert np.abs(vocalrs.listen(samples, rate, **keywords).samples).max(initial=0) <= 1


@pytest.mark.slow
@given(draw_audio(), SETTINGS)
def test_features_are_finite_for_any_array(source, settings):
    with suppress(VocalrsError):
        assert np.isfinite(vocalrs.features(*source, settings=Settings(*settings))).all()


@pytest.fixture(scope="module")
def models(songs):
    return [vocalrs.train(songs[:12], kind=kind) for kind in ("hmm", "dfa")]


@pytest.mark.slow
@given(draw_audio())
def test_models_score_any_array_from_0_to_1(models, source):
    for model in models:
        with suppress(VocalrsError):
            assert 0 <= model.identify(*source)[1] <= 1
        with suppress(VocalrsError):
            assert all(0 <= call.score <= 1 for call in model.annotate(*source))
    with suppress(VocalrsError):
        vocalrs.load_model(MODELS / "sweeps.vocalrs").detect(*source)


@pytest.mark.slow
@given(
    st.lists(
        arrays(float, st.tuples(st.integers(1, 9), st.just(2)), elements=st.floats(-1e8, 1e8)),
        min_size=1,
        max_size=3,
    ),
    st.tuples(st.integers(1, 4), st.integers(1, 3)),
    st.sampled_from(["diagonal", "full", "shared"]),
    st.sampled_from([0, 1e-30, 1]),
)
def test_hmm_set_trains_and_scores_any_sequences_without_nan(sequences, shape, covariance, floor):
    with suppress(VocalrsError):
        start, _ = HmmSet.start([sequences], [shape], covariance)
        models = start.trained([sequences], Rules([floor] * 2)).models
        assert not np.isnan(models.scores(sequences)).any()
        assert len(models.align(sequences[0])[1]) in (0, len(sequences[0]))
        Decoder(models, cut=-1).push(sequences[0]).segments()


def test_load_contour_rejects_a_damaged_array_header(valid_files, tmp_path):
    for broken in (b"'shape': ((", b"'shape': (9999999999"):
        with (
            zipfile.ZipFile(valid_files / "contour.npz") as old,
            zipfile.ZipFile(tmp_path / "x.npz", "w") as new,
        ):
            for name in old.namelist():
                new.writestr(
                    name, old.read(name).replace(b"'shape': (", broken, name == "frequency.npy")
                )
        with pytest.raises(vocalrs.FileError, match="damaged"):
            vocalrs.load_contour(tmp_path / "x.npz")
