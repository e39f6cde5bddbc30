"""Behaviour under memory and time limits, full disks, forks and threads."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import vocalrs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")

LIMITED_SCRIPT = """
import resource, struct, sys, warnings, zipfile
import numpy as np, vocalrs
from vocalrs import *
resource.setrlimit(resource.RLIMIT_AS, (3 << 29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
warnings.simplefilter("ignore")

def write_sparse(name, size, head=b""):
    with open(name, "wb") as file:
        file.write(head), file.truncate(size)
    return name

def write_wav(rate, channels, size):
    fields = b"RIFF", size + 36, b"WAVEfmt ", 16, 1, channels, rate, 0, 2 * channels, 16
    header = struct.pack("<4sI8sIHHIIHH4sI", *fields, b"data", size)
    return write_sparse("big.wav", size + 44, header)

def write_zip_bomb():
    with zipfile.ZipFile("bomb.vocalrs", "w") as archive:
        archive.writestr("model.json", "{}")
        archive.getinfo("model.json").file_size = 1 << 31
    return "bomb.vocalrs"

def make_classes(count):
    return [Call('song.wav', i / 1000, (i + 1) / 1000, str(i)) for i in range(count)]

song = examples.finch_song()[0]
song.save("song.wav")
for attempt in sys.argv[1:]:
    try:
        eval(attempt)
        print("accepted")
    except VocalrsError as error:
        print(str(error).replace("\\n", " "))
"""

EXPECTED_ERRORS = {
    "detect(song.samples, 1e9)": "100 MHz",
    "detect(write_wav(2_000_000_000, 1, 10**6))": "100 MHz",
    "read_audio(write_wav(48_000, 300, 6000))": "300 channels",
    "read_audio(write_wav(48_000, 1, 4 * 10**9))": "at most 500,000,000",
    "listen(write_wav(250, 1, 10**8), band=(10, 50))": "at most 500,000,000",
    "Settings(0.01, 0.005, 1001)": "1 to 1000",
    "estimate(song, n_states=10**9)": "1 to 1000",
    "features(song, settings=Settings(1e6, 1, 3))": "limit",
    "load_calls(write_sparse('big.csv', 10**9))": "500",
    "Settings.load(write_sparse('big.toml', 10**10))": "over the limit",
    "htk.read_models(write_sparse('hmmdefs', 10**10))": "over the limit",
    "load_model(write_zip_bomb())": "unpacks to over",
    "train(make_classes(1001))": "limit of 1,000",
    "train(make_classes(1), mixtures=10**6)": "1 to 256",
    "train(make_classes(900), settings=Settings(0.01, 0.01, 900))": "limit",
    "train([Call(write_wav(48_000, 1, 10**8), label='a')], settings=Settings(1, 0.01, 500))": (
        "too long"
    ),
    "train([*make_classes(3), Call(write_wav(32_000, 1, 4 * 10**7), label='1')])": "lasting 625 s",
    "instantaneous_frequency(write_wav(48_000, 1, 2 * 3600 * 48_000))": "at most 64,000,000",
}


@pytest.mark.slow
def test_oversized_input_is_rejected_within_memory_and_time_limits(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", LIMITED_SCRIPT, *EXPECTED_ERRORS],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    for (attempt, cause), line in zip(
        EXPECTED_ERRORS.items(), process.stdout.splitlines(), strict=True
    ):
        assert cause in line, attempt


@pytest.mark.parametrize(
    "command",
    [
        "contour {song} -o out.npz",
        "estimate {song} --plot out.png",
        "recommend {table} -o out.toml",
        "measure {table} -o out.csv",
        "htk {table} -o out",
        "train {table} -o out.vocalrs",
        "train-detector {table} -o out.vocalrs",
        "classify {table} -m {model} -o out.csv",
        "annotate {song} -m {model} -o out.TextGrid",
        "detect {song} -o out.csv",
        "listen {song} -o out.wav",
        "report {song} -o out.html",
    ],
)
@pytest.mark.slow
def test_commands_keep_the_old_output_on_a_full_disk(command, songs, model, cli, tmp_path):
    import resource

    model.save("model.vocalrs")
    paths = {"song": songs[0].file, "table": songs[0].file.with_name("labels.csv")}
    arguments = command.format(model="model.vocalrs", **paths).split()
    output = tmp_path / arguments[-1]
    if output.suffix:
        output.write_text("old")
    # Fonts are cached on first use.
    vocalrs.estimate(songs[0]).plot(tmp_path / "warm.png")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60, limits[1]))
    try:
        result = cli(*arguments, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in result.stderr
    assert output.read_text() == "old" if output.suffix else not output.exists()
    assert not list(tmp_path.glob(".*.part"))


def run_all_jobs(songs):
    model = vocalrs.train(songs[:24], jobs=2)
    bats = vocalrs.examples.bat_pass()
    return [
        model.annotate(songs[-1].file, jobs=2),
        model.classify(songs, jobs=2),
        vocalrs.evaluate(songs, jobs=2).calls,
        vocalrs.measure(songs, jobs=2)["peak_hz"],
        vocalrs.train_detector(songs[:12], jobs=2).detect(songs[-1].file, jobs=2),
        vocalrs.detect(bats, jobs=2),
        vocalrs.listen(bats, jobs=2).samples.tolist(),
        vocalrs.features(bats, jobs=2).tolist(),
    ]


@pytest.mark.slow
def test_jobs_give_equal_results_from_threads_and_after_a_fork(songs):
    expected = run_all_jobs(songs)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run_all_jobs, [songs] * 3)) == [expected] * 3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_all_jobs, [songs]).get(timeout=120) == expected


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.slow
def test_contour_reports_a_full_standard_output_in_one_line(bird, unbuffered):
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            [sys.executable, "-m", "vocalrs", "contour", bird],
            stdout=full,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert process.returncode == 1
    assert process.stderr == b"Error: cannot write the output: no space left on device\n"


@pytest.mark.slow
def test_detect_writes_utf8_under_any_code_page(bird):
    command = [sys.executable, "-m", "vocalrs", "detect", bird.rename(bird.with_stem("żuraw"))]
    process = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "żuraw.wav" in process.stdout.decode()
