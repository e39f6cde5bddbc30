"""`write_htk`: tests of HTK's limits that run without HTK, then tests that run HTK itself."""

import csv
import os
import re
import shutil
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import vocalrs
from support import htk_accuracy_metrics as htk_accuracy
from support import signals
from support.htk_config import compute_filter_weight_sums, parse_config
from vocalrs import Call, Settings, write_htk
from vocalrs import htk as formats
from vocalrs.htk.manifest import Manifest
from vocalrs.models.scoring.splitting import split_by_group

LABELS = ["1", "a", "A", "long call", "ü", "sil", "$(x)", "x" * 300]
# At this rate the hop is 38 samples, which is not a whole number of ticks.
RATE, BAT = 384_000, Settings(0.0005, 0.0001, 6, (15_000, 120_000))


def write_recording(path, rate=RATE, labels=LABELS, subtype="PCM_24", seconds=0.004, max_hz=None):
    """Write a quiet stereo recording in which each label has its own sweep, twice."""
    rng, max_hz = np.random.default_rng(len(str(path))), max_hz or rate / 3.5
    samples, calls = [], []
    for i, label in enumerate(labels * 2):
        pitch = max_hz * (0.3 + 0.08 * labels.index(label))
        sweep = signals.synthesise_tone(pitch * np.linspace(1.1, 0.9, round(seconds * rate)), rate)
        samples.append(np.pad(sweep * np.hanning(len(sweep)) ** 0.2, len(sweep)))
        calls.append(
            Call(path, (3 * i + 1) * len(sweep) / rate, (3 * i + 2) * len(sweep) / rate, label)
        )
    song = np.concatenate(samples)
    soundfile.write(
        path,
        np.outer(0.002 * song + rng.normal(0, 2e-5, len(song)), [1, -1]),
        rate,
        subtype,
        format="WAVEX",
    )
    return calls


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    songs = [tmp_path_factory.mktemp("a b=[c]") / "1.wav" for _ in range(4)]
    return [call for path in songs for call in write_recording(path)]


@pytest.fixture(scope="module", params=[False, True], ids=["isolated", "continuous"])
def project(request, calls, tmp_path_factory):
    # One call of each class is shorter than the model.
    short = [replace(call, offset=call.onset + 0.0004) for call in calls[:8]]
    directory = tmp_path_factory.mktemp("made") / "project"
    write_htk(directory, short + calls[8:], settings=BAT, continuous=request.param)
    return Path(shutil.move(directory, tmp_path_factory.mktemp("moved") / "my project"))


def read_lines(path):
    return path.read_text().splitlines()


def count_frames(project, feature_file):
    samples = soundfile.info(project / "wav" / Path(feature_file).with_suffix(".wav").name).frames
    return (samples - 192) // 38 + 1


@pytest.mark.slow
def test_write_htk_hop_and_window_survive_truncation_to_samples(project):
    values = parse_config((project / "hcopy.cfg").read_text())
    assert [int(values[key]) // (1e7 / RATE) for key in ("TARGETRATE", "WINDOWSIZE")] == [38, 192]
    assert "SOURCERATE" not in values


@pytest.mark.slow
def test_write_htk_labels_round_trip_on_the_frame_grid(calls, tmp_path):
    write_htk(tmp_path, calls, settings=BAT, continuous=True)
    (labels,) = formats.read_labels(tmp_path / "ref.mlf")["*/r000001.lab"]
    first_sample = round(calls[15].onset * RATE)
    assert labels[-2].start == 990 * -(-(first_sample - 96) // 38)
    loaded = vocalrs.load_calls(tmp_path / "ref.mlf")
    assert [(call.file, call.label) for call in loaded] == [
        (call.file, call.label) for call in calls
    ]
    assert_allclose(
        [(x.onset, x.offset) for x in loaded], [(x.onset, x.offset) for x in calls], atol=20 / RATE
    )


@pytest.mark.slow
def test_write_htk_ends_each_label_before_the_next_frame(project):
    for pattern, (labels,) in formats.read_labels(project / "ref.mlf").items():
        edges = [0, *(label.end + 1 for label in labels)]
        assert [label.start for label in labels] == edges[:-1]
        assert edges[-1] == 990 * count_frames(project, pattern)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "hop"),
    [(0.8, 0.2), (0.8, 0.004)],
    ids=["hop over 100 ms", "hop under 1% of the frame"],
)
def test_write_htk_writes_user_features_for_hops_beyond_hcopy(tmp_path, frame, hop):
    rumbles = write_recording(tmp_path / "x.wav", 1000, ["a", "b"], seconds=3)
    written = write_htk(tmp_path / "p", rumbles, settings=Settings(frame, hop, 4))
    assert "USER" in str(written)
    assert not (tmp_path / "p/hcopy.cfg").exists()
    stored = formats.read_parameters(tmp_path / "p/feat/c000001.usr")
    assert (len(stored.vectors), stored.kind) == (round(2.2 / hop) + 1, "USER")
    assert stored.period <= 1_000_000
    assert formats.read_models(tmp_path / "p/protos/a").vector_size == stored.vectors.shape[1]


def test_features_mel_warp_reproduces_htk_rate_truncation():
    def peak(pitch):
        tone, settings = (
            signals.synthesise_tone(np.full(9000, pitch), 441_000),
            Settings(0.02, 0.01, 1, (90e3, 110e3)),
        )
        return vocalrs.features(tone, 441_000, settings=settings, warp="mel", cepstra=0, deltas=0)[
            0
        ].argmax()

    centres = 700 * np.expm1(np.linspace(*np.log1p([90e3 / 700, 110e3 / 700]), 28)[1:-1])
    assert peak(centres[13] * 22 / (1e7 / 441_000)) == 13 < peak(centres[13]) - 2


def test_write_htk_gives_a_valid_filterbank_with_no_empty_filter(project):
    values = parse_config((project / "hcopy.cfg").read_text())
    assert float(values["LOFREQ"]) < float(values["HIFREQ"]) < RATE / 2
    assert 2 <= int(values["NUMCEPS"]) < int(values["NUMCHANS"])
    assert min(compute_filter_weight_sums(values, RATE)) > 0.05
    assert values["PREEMCOEF"] == "0"


def test_write_htk_writes_normalised_16_bit_mono_audio(project):
    content = (project / read_lines(project / "code.scp")[-1].split()[0]).read_bytes()
    assert struct.unpack_from("<4sIHHI", content, 12) == (b"fmt ", 16, 1, 1, RATE)
    assert struct.unpack_from("<H4sI", content, 34) == (16, b"data", len(content) - 44)
    assert np.frombuffer(content[44:], "<i2").max() > 16_000


def test_write_htk_config_has_c0_and_plain_values(project):
    values = parse_config((project / "hcopy.cfg").read_text())
    assert values.pop("TARGETKIND") == "MFCC_0_D_A"
    assert all(re.fullmatch(r"[TF]|WAV|\d+(\.\d+)?", value) for value in values.values())


def test_write_htk_passes_the_config_only_to_hcopy(project):
    script = (project / "run.sh").read_text()
    assert re.findall(r"(\w+) -C", script) == ["HCopy"]


def test_write_htk_writes_no_exponents_in_the_script(project):
    assert not re.search(r"\de-?\d", (project / "run.sh").read_text())


def test_write_htk_maps_labels_to_unique_safe_names(project):
    with (project / "names.csv").open(encoding="utf-8") as file:
        names = {row["label"]: row["htk_name"] for row in csv.DictReader(file)}
    assert sorted(names) == sorted(LABELS)
    assert len(set(names.values()) - {"sil"}) == len(LABELS)
    assert all(re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name) for name in names.values())
    assert all(
        list(formats.read_models(project / "protos" / x).models) == [x] for x in names.values()
    )


def test_write_htk_uses_short_relative_paths(project):
    for script in project.rglob("*.scp"):
        for path in re.sub(r"\[\d+,\d+\]|=", " ", script.read_text()).split():
            assert re.fullmatch(r"(wav/|feat/)?[a-z]\w{0,20}\.\w+", path)


def test_write_htk_labels_every_file_and_lists_every_model(project):
    labels = formats.read_labels(project / "ref.mlf")
    files = read_lines(project / "train.scp") + read_lines(project / "test.scp")
    assert sorted(labels) == sorted(f"*/{Path(file).stem}.lab" for file in files)
    assert {x.name for (file_labels,) in labels.values() for x in file_labels} == set(
        read_lines(project / "hmmlist")
    )
    assert (project / "dict").read_text().endswith("\n")


def test_write_htk_gives_every_token_more_frames_than_states(project):
    for name in read_lines(project / "hmmlist"):
        states = len(formats.read_models(project / "protos" / name).models[name].states)
        for token in read_lines(project / "tokens" / f"{name}.scp"):
            span = re.search(r"=(.*)\[(\d+),(\d+)\]", token)
            assert (
                int(span[3]) - int(span[2]) + 1 if span else count_frames(project, token)
            ) > states
            assert not span or int(span[3]) < count_frames(project, span[1])
    assert (
        min(count_frames(project, file) for file in read_lines(project / "test.scp")) > BAT.n_states
    )


def run_script_with_stubs(project, tmp_path, failing=None):
    """Run the script with stub tools that log their arguments and decode nothing."""
    directory = Path(shutil.copytree(project, tmp_path / "copy"))
    for tool in ("HCopy", "HCompV", "HInit", "HRest", "HHEd", "HVite", "HResults"):
        body = (
            f'echo {tool} "$@" >>log; touch hmm/flat/vFloors rec.mlf; exit {int(tool == failing)}'
        )
        (tmp_path / tool).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / tool).chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(
        ["bash", directory / "run.sh"], env=path, capture_output=True, text=True
    )
    return process, read_lines(directory / "log")


@pytest.mark.slow
def test_run_script_fails_when_hvite_drops_a_file(project, tmp_path):
    process, log = run_script_with_stubs(project, tmp_path)
    assert (process.returncode, log[-1].split()[0]) == (1, "HVite")
    assert "decoded only 0 of" in process.stderr


@pytest.mark.slow
def test_run_script_trains_on_few_examples_with_a_variance_floor(project, tmp_path):
    _, log = run_script_with_stubs(project, tmp_path)
    training = [line for line in log if line.startswith(("HInit", "HRest"))]
    assert training
    assert all(" -m 1 " in line and " -H hmm/macros " in line for line in training)
    assert re.match(r"HCompV -f 0\.\d+ -v 0\.\d+", log[1])


@pytest.mark.slow
def test_run_script_splits_mixtures_after_training_single_gaussians(project, tmp_path):
    _, log = run_script_with_stubs(project, tmp_path)
    assert "NUMMIXES" not in (project / "protos/a").read_text()
    assert log[log.index(next(x for x in log if "mix/2.hed" in x)) + 1].startswith("HRest")


@pytest.mark.slow
def test_run_script_stops_at_the_first_error(project, tmp_path):
    process, log = run_script_with_stubs(project, tmp_path, failing="HInit")
    assert (process.returncode, [line.split()[0] for line in log]) == (
        1,
        ["HCopy", "HCompV", "HInit"],
    )


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from("uvwxyz")), min_size=1, max_size=40
    ),
    st.integers(0, 9),
)
def test_split_by_group_trains_every_class_and_splits_only_single_group_classes(pairs, seed):
    calls = [
        Call(Path("x.wav"), i, i + 1, label, group=group) for i, (label, group) in enumerate(pairs)
    ]
    split = split_by_group(calls, 0.25, seed)
    sides = [
        {pair for pair, test in zip(pairs, split.is_test, strict=True) if test == side}
        for side in (False, True)
    ]
    assert {label for label, _ in sides[0]} == {label for label, _ in pairs}
    assert {label for label, _ in sides[0] & sides[1]} == set(split.by_call)
    assert {label for label, _ in pairs} - {label for label, _ in sides[1]} == set(split.untested)


@pytest.mark.slow
def test_htk_command_notes_the_caveats_of_the_score(cli, calls, tmp_path):
    rare_calls = [
        replace(calls[i], label=label) for i, label in enumerate(["pair", "pair", "lone", None])
    ]
    vocalrs.save_calls(rare_calls + calls[4:], "calls.csv")
    printed = cli("htk", "calls.csv", "-o", "p", "--per-class-states").stdout
    for text in (printed, (tmp_path / "p/notes.txt").read_text()):
        assert re.search(
            r"(?s)optimistic.*'pair'.*only train.*'lone'.*1 unlabelled call left out", text
        )
    assert (
        len(read_lines(tmp_path / "p/train.scp") + read_lines(tmp_path / "p/test.scp"))
        == len(calls) - 1
    )


def test_write_htk_gives_equal_features_at_mixed_rates(tmp_path):
    calls = [
        write_recording(tmp_path / f"{rate}.wav", rate, ["a"], seconds=0.2, max_hz=9000)[0]
        for rate in (22_050, 48_000)
    ]
    write_htk(tmp_path / "p", calls, settings=Settings(0.02, 0.005, 5, (2000, 4000)))
    slow, fast = (
        formats.read_parameters(path).vectors[5:30] for path in sorted(tmp_path.glob("p/feat/*"))
    )
    assert_allclose(slow.mean(axis=0)[12], fast.mean(axis=0)[12], rtol=0.03)
    assert np.corrcoef(slow[:, :12].ravel(), fast[:, :12].ravel())[0, 1] > 0.9


@pytest.mark.slow
def test_write_htk_rejects_a_rate_that_excludes_a_class(calls, tmp_path):
    slow = write_recording(tmp_path / "slow.wav", 16_000, ["bird"], seconds=0.2)
    with pytest.raises(vocalrs.AudioError, match=r"slow\.wav holds nothing above 8000 Hz"):
        write_htk(tmp_path / "p", calls + slow)


@pytest.mark.slow
def test_write_htk_replaces_only_project_files_and_only_with_overwrite(calls, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(vocalrs.FileError, match="overwrite"):
        write_htk(tmp_path, calls, settings=BAT)
    for continuous in (False, True):
        write_htk(tmp_path, calls, settings=BAT, continuous=continuous, overwrite=True)
        (tmp_path / f"wav/mine-{continuous}.wav").touch()
    assert (tmp_path / "mine.txt").read_text() == "mine"
    assert len(list(tmp_path.glob("wav/*"))) == 4 + 2
    with pytest.raises(vocalrs.FileError, match="its input"):
        write_htk(tmp_path, [Call(tmp_path / "wav/r000001.wav", label="a")], overwrite=True)


def test_write_htk_never_overwrites_a_directory_that_is_not_a_project(calls, tmp_path):
    (tmp_path / "names.csv").write_text("mine")
    with pytest.raises(vocalrs.FileError, match="is yours"):
        write_htk(tmp_path, calls, settings=BAT, overwrite=True)


@pytest.mark.slow
def test_write_htk_excludes_unlabelled_calls_from_segments_and_background(calls, tmp_path):
    nested = replace(
        calls[2], onset=calls[2].onset + 0.0005, offset=calls[2].onset + 0.001, label="a"
    )
    partly_labelled = [
        replace(call, label=None) if i % 4 == 1 else call for i, call in enumerate(calls)
    ]
    assert "1 call overlapping" in str(
        write_htk(tmp_path, [*partly_labelled, nested], settings=BAT, continuous=True)
    )
    origins = Manifest.load_for_file(tmp_path / "ref.mlf").origins

    def touches(origin, onset, offset, candidates):
        return any(
            str(x.file) == origin.file and x.onset < offset and onset < x.offset for x in candidates
        )

    unlabelled = [call for call in partly_labelled if call.label is None]
    assert not any(touches(x, x.onset_s, x.offset_s, unlabelled) for x in origins.values())
    for name, first, last in re.findall(
        r"feat/(\w+)\.mfc\[(\d+),(\d+)", (tmp_path / "tokens/sil.scp").read_text()
    ):
        origin = origins[name]
        assert not touches(
            origin,
            origin.get_frame_start_time(int(first) + 1),
            origin.get_frame_start_time(int(last)),
            calls,
        )


def test_write_htk_reads_each_call_from_its_strongest_channel(tmp_path):
    calls = write_recording(tmp_path / "x.wav", labels=["a", "b"])
    samples, _ = soundfile.read(tmp_path / "x.wav")
    for call in calls:
        samples[round(call.onset * RATE) : round(call.offset * RATE), int(call.label == "a")] = 0
    soundfile.write(tmp_path / "x.wav", samples, RATE, "FLOAT")
    write_htk(tmp_path / "p", calls, settings=BAT, continuous=True)
    assert [(x.label, x.channel) for x in vocalrs.load_calls(tmp_path / "p/ref.mlf")] == [
        ("a", 0),
        ("b", 1),
    ] * 2


def test_write_htk_leaves_no_files_after_an_error(calls, tmp_path):
    for bad, options, cause in (
        ([Call(tmp_path / "gone.wav", 0, 1, "a"), *calls], {}, "gone.wav"),
        ([Call(calls[0].file, label="a")], {"continuous": True}, "needs background"),
        ([replace(calls[0], label=None)], {}, "has a label"),
    ):
        with pytest.raises(vocalrs.VocalrsError, match=cause):
            write_htk(tmp_path / "p", bad, settings=BAT, **options)
    assert not list(tmp_path.iterdir())


def test_load_calls_reads_hvite_output_of_a_version_1_project():
    (call,) = vocalrs.load_calls(Path(__file__).parents[1] / "fixtures/project-v1/rec.mlf")
    assert (call.file.name, call.onset, call.offset, call.label) == (
        "song.wav",
        2.1075,
        2.3075,
        "long call",
    )
    assert call.extra == {"log_likelihood": "-30"}


@pytest.mark.slow
def test_htk_recovers_unsafe_labels_at_their_real_times(htk, calls, project, tmp_path):
    directory = Path(shutil.copytree(project, tmp_path / "with space"))
    assert htk_accuracy.run_project(directory)[0] > 85
    for loaded in vocalrs.load_calls(directory / "rec.mlf")[-3:]:
        truth = min(
            (x for x in calls if x.file == loaded.file), key=lambda x: abs(x.onset - loaded.onset)
        )
        assert (loaded.label, loaded.onset) == (truth.label, pytest.approx(truth.onset, abs=5e-4))
    subprocess.run(["HParse", "gram", "wdnet"], cwd=directory, check=True)
    assert htk_accuracy.run_project(directory)[0] > 85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
@pytest.mark.parametrize(
    ("name", "continuous", "min_accuracy"),
    [
        ("bengalese-gy6or6", False, 95),
        ("bengalese-gy6or6", True, 95),
        ("zebrafinch-g402", False, 95),
        ("zebrafinch-g402", True, 95),
        ("bat-costarica", False, 85),
        ("bat-costarica", True, 50),
        ("elephant-calltypes", False, 45),
        ("elephant-forest", True, -1000),
        ("orca-calltypes", False, 25),
        ("fsdd-digits", False, 50),
    ],
)
def test_htk_reaches_the_minimum_accuracy_on_real_data(
    htk, data, tmp_path, name, continuous, min_accuracy
):
    written = write_htk(tmp_path / "with space", data / name, continuous=continuous)
    accuracy, tested = htk_accuracy.run_project(written.folder)
    assert tested == written.n_test
    assert accuracy >= min_accuracy
