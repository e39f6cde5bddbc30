import json
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count, islice

import distributed
import pytest

import vocalrs
from vocalrs import Call, batch
from vocalrs.analysis.settings import batch_estimation


@pytest.fixture
def calls(bird):
    return [Call(bird, 0.08 + i / 20_000, 0.4, f"={i}") for i in range(1500)]


def to_dicts(results):
    return [result.to_dict() for result in results]


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_estimate_many_returns_results_and_errors_in_input_order(calls, tmp_path, jobs):
    sources = [*calls[:30], tmp_path / "missing.wav", *calls[30:60]]
    results = vocalrs.estimate_many(sources, jobs=jobs)
    assert isinstance(results.pop(30), vocalrs.AudioError)
    assert to_dicts(results) == to_dicts(map(vocalrs.estimate, calls[:60]))


def test_estimate_many_rejects_an_unknown_option(calls):
    with pytest.raises(vocalrs.OptionError, match="did you mean 'method'"):
        vocalrs.estimate_many(calls, methd="thesis")


def test_run_batch_consumes_a_bounded_number_of_items_ahead():
    items = count()
    assert list(islice(batch.run_batch(lambda item, threads: item, items, 2), 5000)) == list(
        range(5000)
    )
    assert next(items) < 8000


def test_estimate_output_records_errors_and_provenance(cli, bird, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"")
    result = cli("estimate", tmp_path, "-o", "out.jsonl", "--state-threshold", 2, status=1)
    assert "2 of 2 done, 0:00:00 left" in result.stderr
    assert "broken.wav is empty" in result.stderr
    good, bad = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert (good["error"], bad["hop"], bad["version"]) == (None, None, vocalrs.__version__)
    assert good["options"]["state_threshold"] == 2
    assert {path.name for path in tmp_path.iterdir()} == {"bird.wav", "broken.wav", "out.jsonl"}


@pytest.mark.slow
@pytest.mark.parametrize(("change", "recomputed_count"), [(None, 6), ("options", 10), ("file", 10)])
def test_estimate_rows_resumes_only_with_unchanged_options_and_files(
    calls, bird, tmp_path, monkeypatch, change, recomputed_count
):
    output = tmp_path / "out.csv"
    output.write_text("an earlier result")
    rows = vocalrs.estimate_rows(calls[:10], output=output, jobs=1)
    first = list(islice(rows, 4))
    with pytest.raises(vocalrs.FileError, match="another run"):
        next(vocalrs.estimate_rows(calls, output=output))
    rows.close()
    assert output.read_text() == "an earlier result"
    assert len((tmp_path / "out.csv.partial").read_text().splitlines()) == 5
    with (tmp_path / ".out.csv.journal").open("ab") as journal:
        journal.write(b'0123 [{"cut": "short')

    if change == "file":
        before = bird.stat()
        time.sleep(0.02)
        bird.write_bytes(bird.read_bytes()[:-2] + b"\1\1")
        os.utime(bird, ns=(before.st_atime_ns, before.st_mtime_ns))
    done, estimate = [], batch_estimation._build_rows
    monkeypatch.setattr(
        batch_estimation, "_build_rows", lambda result: done.append(1) or estimate(result)
    )
    options = {"n_states": 4} if change == "options" else {}
    resumed = list(vocalrs.estimate_rows(calls[:10], output=output, **options))
    assert len(done) == recomputed_count
    assert (resumed[:4] == first) == (change != "options")


@pytest.mark.slow
def test_estimate_resumes_after_a_full_disk(calls, tmp_path):
    vocalrs.save_calls(calls[:200], tmp_path / "calls.csv")
    command = f"{sys.executable} -m vocalrs estimate calls.csv -o out.csv"
    full = subprocess.run(f"ulimit -f 40; {command}", shell=True, cwd=tmp_path, capture_output=True)
    assert (full.returncode, b"Traceback" in full.stderr) == (1, False)
    assert not (tmp_path / "out.csv").exists()
    rerun = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert b"Resuming" in rerun.stderr
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 201


@pytest.mark.parametrize(("verb", "name"), [("estimate", "out.jsonl"), ("measure", "out.csv")])
@pytest.mark.slow
def test_killed_batch_resumes_to_the_uninterrupted_output(calls, tmp_path, verb, name):
    vocalrs.save_calls(calls, tmp_path / "calls.csv")
    command = [sys.executable, "-m", "vocalrs", verb, "calls.csv", "-o", name]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()

    partial, rng = tmp_path / f"{name}.partial", random.Random(0)
    for fraction, signal_number in (
        (rng.uniform(0.05, 0.2), signal.SIGKILL),
        (rng.uniform(0.3, 0.5), signal.SIGTERM),
    ):
        with subprocess.Popen(command, cwd=tmp_path) as process:
            while not partial.exists() or partial.stat().st_size < fraction * len(expected):
                assert process.poll() is None
                time.sleep(0.001)
            process.send_signal(signal_number)
        assert not (tmp_path / name).exists()
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / name).read_bytes() == expected


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
def test_estimate_many_gives_equal_results_on_a_cluster(client, cli, calls, tmp_path):
    results = vocalrs.estimate_many([*calls[:20], tmp_path / "missing.wav"], scheduler=client)
    assert isinstance(results.pop(), vocalrs.AudioError)
    assert to_dicts(results) == to_dicts(vocalrs.estimate_many(calls[:20]))
    vocalrs.save_calls(calls[:20], "calls.csv")
    remote = cli("recommend", "calls.csv", "--scheduler", client.scheduler.address)
    assert remote.stdout == cli("recommend", "calls.csv").stdout


@pytest.mark.slow
def test_model_jobs_give_equal_results_on_a_cluster(client, songs, model):
    directory = songs[0].file.parent
    for job in (
        partial(model.classify, songs),
        partial(vocalrs.annotate_many, model, directory),
        partial(vocalrs.survey, directory, model=model),
    ):
        assert list(job(scheduler=client)) == list(job())


@pytest.mark.slow
def test_survey_forwards_worker_warnings(client, bird):
    bird.write_bytes(bird.read_bytes()[:-2000])
    for scheduler in (None, client):
        with pytest.warns(vocalrs.VocalrsWarning, match="bird.wav: it was cut short"):
            vocalrs.survey(bird, scheduler=scheduler)


@pytest.mark.slow
def test_measure_rows_survives_a_killed_worker(client, calls):
    worker_pid = next(iter(client.run(os.getpid).values()))
    rows = vocalrs.measure_rows(calls * 2, scheduler=client)
    first = list(islice(rows, 100))
    os.kill(worker_pid, signal.SIGKILL)
    assert first + list(rows) == list(vocalrs.measure(calls * 2))
    assert worker_pid not in client.run(os.getpid, on_error="ignore").values()


@pytest.mark.slow
def test_map_parallel_buffers_a_bounded_number_of_results():
    produced = []
    for consumed_count, _ in enumerate(batch.map_parallel(produced.append, range(3000), 2)):
        assert len(produced) - consumed_count <= 10
