"""HTK's accuracy on a written project."""

import re
import subprocess
from pathlib import Path


def run_project(directory: Path) -> tuple[float, int]:
    """Runs the project's script, and returns HResults' accuracy and number of test calls."""
    process = subprocess.run(["bash", directory / "run.sh"], capture_output=True, text=True)
    match = re.search(r"WORD:.*Acc=(-?[\d.]+).*N=(\d+)", process.stdout)
    if process.returncode or not match:
        raise RuntimeError(process.stdout[-2000:] + process.stderr[-2000:])
    return float(match[1]), int(match[2])
