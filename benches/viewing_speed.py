"""How quickly the viewer answers in headless Chromium, and how large reports are."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import vocalrs
from report import print_table, time_jobs
from support import browsing, datasets
from vocalrs.audio import write_wav

SETS = ("bengalese-gy6or6", "elephant-calltypes", "bat-tadarida")
# Milliseconds from an action to the second animation frame after the plot has its new data.
_TIMED = """async ([name, action]) => {
  const source = Bokeh.documents[0].get_model_by_name(name), start = performance.now()
  const changed = new Promise((done) => source.properties.data.change.connect(done))
  eval(action)
  await changed
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame)
  return performance.now() - start
}"""
_MODELS = "[...Bokeh.documents[0].all_models]"


def time_actions(tab: browsing.Tab, source: str, actions: list[str]) -> str:
    times = []
    for action in actions:
        tab.page.wait_for_timeout(250)
        times.append(tab.page.evaluate(_TIMED, [source, action]))
    return f"{np.median(times):.0f} ({max(times):.0f})"


def time_responses(browser) -> None:
    slider = f"{_MODELS}.find(x => x.title == 'State threshold')"
    moves = [f"{slider}.value = {step}" for step in (6, -3, 10, 2, -1, 12, 1, 8, 3, 9)]
    step = f"Bokeh.index.find_one({_MODELS}.find(x => x.label == 'Next')).click()"
    pan = f"const t = {browsing.MODEL}('time'); t.end -= (t.end - t.start) / 20"
    rows = []
    for name in SETS:
        with browsing.run_server(datasets.DATA / name) as address:
            tab = browsing.Tab(browser, address)
            row = [time_actions(tab, "image", [step] * 10), time_actions(tab, "states", moves)]
            zoom = time_actions(tab, "image", [pan] * 10)
            tab.click_button("Thesis")
            tab.page.wait_for_timeout(4000)
            rows.append([name, row[1], time_actions(tab, "states", moves), row[0], zoom])
            tab.page.close()
    header = ["Set", "Threshold", "Threshold, thesis", "Next call", "Zoom"]
    print_table("Median (and worst) of 10, in ms", header, rows)


def time_page_loads(browser, directory: Path) -> None:
    def load(address: str) -> None:
        tab = browsing.Tab(browser, address)
        tab.wait_for_model("image", "data.image.length")
        tab.page.close()

    rows = []
    for name, audio in (
        ("finch", vocalrs.examples.finch_song()[0]),
        ("bat", vocalrs.examples.bat_pass()),
    ):
        paths = {seconds: directory / f"{seconds}.wav" for seconds in (10, 3600)}
        for seconds, path in paths.items():
            copies = round(seconds / audio.duration)
            write_wav(
                path, [audio.samples] * copies, copies * len(audio.samples), audio.sample_rate
            )
        with browsing.run_server(paths[10]) as short, browsing.run_server(paths[3600]) as long:
            times = time_jobs(partial(load, short), partial(load, long), rounds=5)
        rows.append([f"{name}, {audio.sample_rate / 1000:g} kHz", *times])
    print_table(
        "Seconds from the address to the drawn page, best of 5", ["File", "10 s", "1 h"], rows
    )


def time_reports(directory: Path) -> None:
    finch = vocalrs.load_calls(datasets.DATA / "bengalese-koumura-bird0" / "labels.csv")
    elephant = vocalrs.load_calls(datasets.DATA / "elephant-calltypes" / "labels.csv")
    apart = [replace(call, label=str(i)) for i, call in enumerate(elephant)]
    cases = {
        "finch, with a model": (finch, vocalrs.train(finch)),
        "finch, every call a class": (
            [replace(x, label=str(i)) for i, x in enumerate(finch)],
            None,
        ),
        "elephant, every clip a class, with a model": (apart, vocalrs.train(elephant)),
    }
    rows = []
    for name, (calls, model) in cases.items():
        start = time.perf_counter()
        vocalrs.write_report(path := directory / "report.html", calls, model=model)
        rows.append([name, len(calls), path.stat().st_size / 1e6, time.perf_counter() - start])
    print_table("Reports", ["Set", "Calls", "MB", "Seconds"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with browsing.launch_chromium() as chromium:
            time_responses(chromium)
            time_page_loads(chromium, Path(scratch))
        time_reports(Path(scratch))
