"""Timing, and Markdown tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).parent / "out"
# A child's peak memory starts from its parent's, so a small process has to start the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def format_cell(value: object) -> str:
        return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)

    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(format_cell, row)) + " |", flush=True)


def time_jobs(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's least time in seconds. They take turns, so that a busy spell slows them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def time_python(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak MB of a fresh interpreter."""
    printed = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *map(str, arguments)])
    seconds, megabytes = map(float, printed.split())
    return seconds, megabytes


def time_vocalrs(*arguments: object) -> tuple[float, float]:
    return time_python("-m", "vocalrs", *arguments)
