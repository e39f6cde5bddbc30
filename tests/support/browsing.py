"""Driving the viewer and the report in headless Chromium, for tests and benchmarks."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium")
VIEWPORT_PX = {"width": 1440, "height": 900}
MODEL = "(name => Bokeh.documents[0].get_model_by_name(name))"


@contextmanager
def launch_chromium() -> Iterator:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@contextmanager
def run_server(*arguments: object, page: str = "view", is_killed: bool = False) -> Iterator[str]:
    """Run `vocalrs view` or `vocalrs review` in a subprocess, and yield its URL."""
    command = [sys.executable, "-m", "vocalrs", page, "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill() if is_killed else server.terminate()


class Tab:
    """A browser page. `problems` collects console errors, and requests outside the page's URL."""

    def __init__(self, browser, address: str, viewport: dict = VIEWPORT_PX) -> None:
        self.page = page = browser.new_page(viewport=viewport)
        self.problems: list[str] = []
        base_url = address.removesuffix("review").partition("?")[0]
        allowed_prefixes = (base_url, base_url.replace("http", "ws", 1), "data:", "blob:")

        def check_request(request) -> None:
            if not request.url.startswith(allowed_prefixes):
                self.problems.append(request.url)

        page.on("console", lambda line: line.type == "error" and self.problems.append(line.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("request", check_request)
        page.on("websocket", check_request)
        page.goto(address)
        if address.endswith("review"):
            page.wait_for_selector("figure")
        elif address.startswith("http"):
            page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")

    def click_button(self, label: str) -> None:
        self.page.get_by_role("button", name=label, exact=True).click()

    def press_keys(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def enter_name(self, key: str, label: str) -> None:
        """Press `key` to open the review page's name dialog, and submit `label`."""
        self.press_keys(key)
        self.page.wait_for_selector("dialog[open]")
        self.page.keyboard.insert_text(label)
        self.press_keys("Enter")

    def wait_for_text(self, text: str) -> None:
        self.page.get_by_text(text).first.wait_for()

    def get_model_value(self, model: str, expression: str):
        return self.page.evaluate(f"{MODEL}('{model}').{expression}")

    def wait_for_model(self, model: str, condition: str) -> None:
        self.page.wait_for_function(f"{MODEL}('{model}').{condition}")

    def get_screen_position(self, time_s: float, frequency_hz: float) -> list[float]:
        """Convert a point of the spectrogram to page coordinates."""
        return self.page.evaluate(
            f"""([time, hertz]) => {{
              const view = Bokeh.index.find_one({MODEL}('spectrogram'))
              const box = view.el.getBoundingClientRect(), frame = view.frame
              return [box.x + frame.x_scale.compute(time), box.y + frame.y_scale.compute(hertz)]
            }}""",
            [time_s, frequency_hz],
        )

    def drag_mouse(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        """Drag on the spectrogram between two (seconds, Hz) points."""
        start_px, end_px = self.get_screen_position(*start), self.get_screen_position(*end)
        self.page.mouse.move(*start_px)
        self.page.mouse.down()
        self.page.mouse.move(*end_px, steps=4)
        self.page.mouse.up()
