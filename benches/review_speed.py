"""How quickly the review page answers on a table of 50,000 hits, in real Chromium."""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import vocalrs
from report import print_table
from support import browsing, searching_metrics

HITS = 50_000
# From a key's press until the frame after the grid has changed as asked.
_TIMED = """async ([key, selector]) => {
  const start = performance.now(), before = document.querySelector("#place").textContent
  const count = document.querySelectorAll(selector).length
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}))
  const isDone = () => selector == "img" ? document.querySelector("#place").textContent != before
    : document.querySelectorAll(selector).length != count
  do await new Promise(requestAnimationFrame); while (!isDone())
  await Promise.all([...document.images].map(image => image.decode()))
  await new Promise(setTimeout)
  return performance.now() - start
}"""


def write_hits(directory: Path) -> Path:
    """One search's hits, in as many copies of the recordings as it takes."""
    task, hits = searching_metrics.load_bird_tasks()[3], []
    search_hits = vocalrs.search(task.examples, task.recordings, min_score=0)
    while len(hits) < HITS:
        shutil.copytree(task.recordings[0].parent, copy := directory / str(len(hits)))
        hits += [replace(hit, file=copy / hit.file.name, group=None) for hit in search_hits]
    vocalrs.save_calls(hits[:HITS], directory / "hits.csv")
    return directory / "hits.csv"


def time_key(tab: browsing.Tab, key: str, selector: str, pause: int) -> str:
    times = []
    for _ in range(10):
        tab.page.wait_for_timeout(pause)
        times.append(tab.page.evaluate(_TIMED, [key, selector]))
    return f"{np.median(times):.0f} ({max(times):.0f})"


def time_retraining(tab: browsing.Tab) -> float:
    start = time.perf_counter()
    tab.press_keys("t")
    tab.wait_for_text("Retraining")
    tab.page.get_by_text("Retrained").wait_for(timeout=600_000)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, browsing.launch_chromium() as browser:
        path, start = write_hits(Path(scratch)), time.perf_counter()
        with browsing.run_server(path, page="review") as address:
            tab = browsing.Tab(browser, address)
            rows = [["Start, to the first page, s", time.perf_counter() - start]]
            for state in ("while the calls are measured", "afterwards"):
                rows += [
                    [f"A key, {state}, ms", time_key(tab, "a", ".confirmed", 150)],
                    [f"A page not drawn ahead, {state}, ms", time_key(tab, "PageDown", "img", 0)],
                    [f"A page drawn ahead, {state}, ms", time_key(tab, "PageDown", "img", 700)],
                ]
                tab.press_keys("p", "r")
                seconds = time_retraining(tab)
                if state != "afterwards":
                    rows.append(["Start, to the first retraining, s", time.perf_counter() - start])
            rows.append(["Retraining, s", seconds])
    print_table("Median (and worst) of 10", ["", ""], rows)
