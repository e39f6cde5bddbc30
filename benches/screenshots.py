"""Makes the pictures of pages and results in `docs/`, from the synthetic calls."""

import io
import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from PIL import Image

import vocalrs
from support import browsing

DOCS = Path(__file__).parents[1] / "docs"


def save_screenshot(tab: browsing.Tab, name: str) -> None:
    image = Image.open(io.BytesIO(tab.page.screenshot()))
    image.convert("RGB").save(DOCS / name, quality=75, method=6)


def save_plot(result, name: str) -> None:
    result.plot().savefig(DOCS / name, dpi=90, pil_kwargs={"quality": 80, "method": 6})


def simulate_syntax() -> vocalrs.Syntax:
    rng, calls = random.Random(0), []
    for song in range(30):
        motifs = (rng.choice(["abcd", "abcd", "abbbce"]) for _ in range(4))
        labels = "i" * rng.randint(2, 5) + "".join(motifs)
        calls += [vocalrs.Call(f"{song}.wav", i / 8, i / 8 + 0.1, x) for i, x in enumerate(labels)]
    return vocalrs.syntax(calls)


def simulate_activity(directory: Path) -> vocalrs.Activity:
    """Simulated passes, with a flat battery for three nights."""
    rng, lines, calls = random.Random(0), [], []
    # Each species' passes a night, and the hours after 20:00 about which they come.
    habits = {
        "pipistrelle": (90, (2, 2.5, 7.5)),
        "noctule": (25, (1.2, 8.3)),
        "Myotis": (30, (4, 5)),
    }
    for night in (*range(17), *range(20, 30)):
        began, file = datetime(2024, 6, 1, 20) + timedelta(night), directory / f"{night}.wav"
        lines.append({"file": file, "timestamp": began.isoformat(), "duration_s": 36_000})
        activity_factor = rng.uniform(0.2, 1.5)
        for label, (passes, peaks) in habits.items():
            times = (
                3600 * rng.gauss(rng.choice(peaks), 0.7)
                for _ in range(int(passes * activity_factor))
            )
            calls += [
                vocalrs.Call(file, x, x + 0.005, label, peak_hz=45_000)
                for x in times
                if 0 < x < 35_999
            ]
    return vocalrs.activity(calls, recordings=lines)


with tempfile.TemporaryDirectory() as scratch, browsing.launch_chromium() as browser:
    directory, calls = Path(scratch), []
    for seed in range(12):
        audio, syllables = vocalrs.examples.finch_song(seed)
        audio.save(path := directory / f"song{seed + 1}.wav")
        calls += [vocalrs.Call(path, *syllable) for syllable in syllables]
    vocalrs.save_calls(calls, directory / "labels.csv")

    vocalrs.write_report(directory / "report.html", calls[:48], title="Synthetic finch songs")
    tab = browsing.Tab(browser, (directory / "report.html").as_uri())
    tab.page.set_viewport_size({"width": 1060, "height": 1430})
    save_screenshot(tab, "report.webp")

    with browsing.run_server(directory / "labels.csv") as address:
        tab = browsing.Tab(browser, address)
        tab.page.locator(".slick-row", has_text="trill").first.click()
        tab.click_button("Play")
        tab.wait_for_text("Playing")
        tab.page.wait_for_timeout(1000)
        save_screenshot(tab, "viewer.webp")

    types = vocalrs.discover(calls, output=directory / "types.csv")
    save_plot(types, "types.webp")
    save_plot(simulate_syntax(), "syntax.webp")
    save_plot(simulate_activity(directory), "activity.webp")
    with browsing.run_server(directory / "types.csv", page="review") as address:
        tab = browsing.Tab(browser, address, {"width": 1366, "height": 768})
        tab.enter_name("n", "fall")
        tab.wait_for_text("is now fall")
        tab.press_keys(*"aaaaaaaaaaaara")
        tab.page.wait_for_timeout(1000)
        save_screenshot(tab, "review.webp")
