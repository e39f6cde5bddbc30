"""The viewer and the report, in real Chromium."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

import vocalrs
from support import browsing
from support.songs import write_songs

MARKUP = "<img src=x id=injected>$$x$$"


@pytest.fixture
def calls(tmp_path):
    """One song, with markup in its name and in its first label."""
    calls = write_songs(tmp_path, [0])
    file = calls[0].file.rename(tmp_path / f"{MARKUP}.wav")
    calls = [vocalrs.Call(file, call.onset, call.offset, call.label) for call in calls]
    calls[0] = replace(calls[0], label=MARKUP)
    vocalrs.save_calls(calls, tmp_path / "labels.csv")
    return calls


def open_file(tab: browsing.Tab, name):
    tab.page.locator(".browser select").select_option(label=name)
    tab.click_button("Open")


def wait_for_states(tab: browsing.Tab, estimate):
    """Wait until the page draws the state boundaries of `estimate`."""
    boundaries = estimate.state_boundaries.tolist()
    tab.wait_for_model("edges", f"data.x.join() == {boundaries}.join()")


def is_clean(tab):
    """Whether the page had no error or external request, and rendered none of `MARKUP`."""
    return (tab.problems, tab.page.locator("#injected, mjx-container").count()) == ([], 0)


def test_view_edits_saves_and_exports_a_table(browser, calls, tmp_path):
    original = (tmp_path / "labels.csv").read_bytes()
    with browsing.run_server("--root", tmp_path) as address:
        tab = browsing.Tab(browser, address)
        open_file(tab, "labels.csv")
        tab.wait_for_text("call 1 of 12")
        assert tab.page.locator(".slick-cell", has_text=MARKUP).count() == 1
        assert tab.page.locator(".line", has_text=MARKUP).count() == 1

        tab.click_button("Next")
        wait_for_states(tab, default_estimate := vocalrs.estimate(calls[1]))
        tab.page.locator(".state_threshold [role=slider]").press("End")
        wait_for_states(tab, coarse_estimate := vocalrs.estimate(calls[1], state_threshold=16))
        assert coarse_estimate.n_states < default_estimate.n_states
        tab.click_button("Thesis")
        wait_for_states(tab, vocalrs.estimate(calls[1], method="thesis"))
        tab.click_button("Robust")
        tab.page.get_by_label("Fix frame (ms)").fill("8")
        tab.page.keyboard.press("Enter")
        tab.wait_for_model(
            "frames",
            "data.right[0].toFixed(6) == "
            + f"'{default_estimate.state_boundaries[0] + 0.008:.6f}'",
        )

        tab.page.get_by_placeholder("Label").fill("corrected")
        tab.click_button("Set label")
        tab.wait_for_text("unsaved changes")
        tab.page.locator(".slick-cell", has_text="corrected").wait_for(timeout=8000)
        tab.page.keyboard.press("ArrowRight")
        tab.wait_for_text("call 3 of 12")
        tab.click_button("Delete")
        tab.wait_for_text("call 3 of 11")
        tab.click_button("Open")
        tab.wait_for_text("there are unsaved changes")
        tab.click_button("Save table")
        tab.wait_for_text("Saved 11 calls to labels.edited.csv")
        tab.page.get_by_placeholder("Table's name").fill("labels.csv")
        tab.click_button("Save table")
        tab.wait_for_text("never replaced")
        tab.click_button("Settings")
        tab.wait_for_text("Wrote settings.toml")
        tab.click_button("HTK project")
        tab.wait_for_text("Wrote htk-project")
        assert is_clean(tab)
        tab.page.close()

    saved = vocalrs.load_calls(tmp_path / "labels.edited.csv")
    assert saved == [calls[0], replace(calls[1], label="corrected"), *calls[3:]]
    assert (tmp_path / "labels.csv").read_bytes() == original
    settings = vocalrs.Settings.load(tmp_path / "settings.toml")
    assert settings == vocalrs.recommend(saved, frame_length=0.008)
    assert "corrected" in (tmp_path / "htk-project" / "hmmlist").read_text()


def test_view_selects_plays_and_detects_calls_in_a_recording(browser, calls, model, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    vocalrs.examples.bat_pass().save(tmp_path / "bat.wav")
    model.save(tmp_path / "finch.vocalrs")
    with browsing.run_server(
        tmp_path / "bad.wav", "--model", tmp_path / "finch.vocalrs"
    ) as address:
        tab = browsing.Tab(browser, address)
        tab.wait_for_text("bad.wav is damaged, or is not audio")
        open_file(tab, "bat.wav")
        tab.wait_for_text("by the robust method")
        tab.click_button("Set label")
        tab.wait_for_text("drag over a call first")
        tab.page.wait_for_function("Bokeh.documents[0].is_idle")
        tab.drag_mouse((0.23, 40_000), (0.28, 70_000))
        tab.wait_for_text("1 call of")
        assert tab.get_model_value("selection", "data.left[0]") == pytest.approx(0.23, abs=0.005)
        assert tab.get_model_value("selection", "data.top[0]") == pytest.approx(70_000, abs=1000)
        assert tab.get_model_value("states", "data.left[0]") == pytest.approx(0.25, abs=0.002)
        tab.click_button("Play")
        tab.wait_for_text("10 times slower")
        tab.page.wait_for_function(
            "x => x.duration > 0.5", arg=tab.page.locator("audio").element_handle()
        )

        width = tab.get_model_value("image", "data.dw[0]")
        tab.page.mouse.move(*tab.get_screen_position(0.25, 60_000))
        tab.page.mouse.wheel(0, -300)
        tab.wait_for_model("image", f"data.dw[0] < {0.9 * width}")
        tab.click_button("Pan")
        tab.wait_for_model("spectrogram", "toolbar.active_drag.type == 'PanTool'")
        start = tab.get_model_value("image", "data.x[0]")
        tab.drag_mouse((0.3, 60_000), (0.2, 60_000))
        tab.wait_for_model("image", f"data.x[0] > {start + 0.05}")
        tab.click_button("Detect calls")
        tab.wait_for_text("Found 10 calls")
        tab.click_button("Undo")
        tab.wait_for_text("· 0 calls")

        open_file(tab, calls[0].file.name)
        tab.page.locator(".line", has_text=MARKUP).wait_for()
        tab.click_button("Run model")
        tab.wait_for_text("Found 12 calls")
        assert tab.get_model_value("calls", "data.label") == [
            x.label for x in model.annotate(calls[0].file)
        ]
        tab.page.locator(".slick-row").nth(4).click()
        tab.wait_for_text("call 5 of 12")
        assert is_clean(tab)
        tab.page.close()


def test_view_steps_resizes_and_relabels_by_keyboard(browser, tmp_path):
    calls = [
        replace(x, low_hz=1000.0, high_hz=7000.0, status="predicted", label_score=i * 7 % 24 / 25)
        for i, x in enumerate(write_songs(tmp_path, [0, 1]))
    ]
    vocalrs.save_calls(calls, tmp_path / "hits.csv")
    ranked = sorted(calls, key=lambda call: -call.label_score)
    with browsing.run_server(tmp_path / "hits.csv") as address:
        tab = browsing.Tab(browser, address)
        tab.page.locator(".bk-Checkbox", has_text="Show frames and states").locator("input").click()
        tab.page.get_by_role("button", name="Thesis").wait_for(state="hidden")
        tab.page.locator(".order select").select_option(label="Highest score first")
        tab.wait_for_model("selection", f"data.left[0] == {ranked[0].onset}")
        assert tab.get_model_value("calls", "data.label_score[1]") == ranked[1].label_score
        tab.click_button("\N{MINUS SIGN}")
        tab.click_button("Full band")
        tab.wait_for_model("image", "data.dh[0] == 16000")
        width = tab.get_model_value("image", "data.dw[0]")
        for call in ranked[1:3]:
            tab.press_keys("ArrowRight")
            tab.wait_for_model("selection", f"data.left[0] == {call.onset}")
            tab.page.locator(".line", has_text=call.file.name).wait_for()
        assert tab.get_model_value("image", "data.dw[0]") == pytest.approx(width)
        assert tab.get_model_value("image", "data.dh[0]") == 16_000

        tab.page.wait_for_timeout(500)
        tab.drag_mouse((call.offset, 4000), (call.offset + 0.02, 4000))
        tab.wait_for_model("selection", f"data.right[0] > {call.offset + 0.01}")
        tab.press_keys("2")
        tab.page.wait_for_timeout(300)
        tab.press_keys("ArrowRight")
        tab.wait_for_text("of 24")
        tab.page.wait_for_timeout(300)
        tab.press_keys("Delete")
        tab.wait_for_text("of 23")
        tab.page.locator(".contrast [role=slider]").first.press("ArrowRight")
        tab.wait_for_model("colours", "low > 0")
        second_label = tab.page.locator("kbd").nth(1).evaluate("x => x.nextSibling.data.trim()")
        tab.click_button("Save table")
        tab.wait_for_text("Saved 23 calls")
        assert is_clean(tab)
        tab.page.close()
    saved = vocalrs.load_calls(tmp_path / "hits.edited.csv")
    (changed,) = {replace(x, extra={}) for x in saved} - set(calls)
    assert (changed.onset, changed.label, changed.high_hz) == (call.onset, second_label, 7000)
    assert changed.offset == pytest.approx(call.offset + 0.02, abs=0.003)


def test_view_shows_progress_and_cancels_a_long_job(browser, model, tmp_path):
    song = vocalrs.examples.finch_song()[0].samples
    soundfile.write(tmp_path / "long.wav", np.tile(song, 1000), 32_000)
    model.save(tmp_path / "finch.vocalrs")
    with browsing.run_server(
        tmp_path / "long.wav", "--model", tmp_path / "finch.vocalrs"
    ) as address:
        tab = browsing.Tab(browser, address)
        tab.click_button("Run model")
        tab.wait_for_text("Finding calls… ")
        tab.click_button("Cancel")
        tab.wait_for_text("Cancelled")
        tab.wait_for_text("· 0 calls")
        tab.page.close()


def test_review_keeps_keyboard_decisions_after_the_server_is_killed(browser, calls, tmp_path):
    hits = [
        replace(call, label=MARKUP, status="predicted", label_score=0.9 - i / 20)
        for i, call in enumerate(
            [*calls, replace(calls[0], file=tmp_path / "gone.wav", group=None)]
        )
    ]
    vocalrs.save_calls(hits, table := tmp_path / "hits.csv")
    original, small_viewport = table.read_bytes(), {"width": 1366, "height": 768}
    with browsing.run_server(table, page="review", is_killed=True) as address:
        tab = browsing.Tab(browser, address, small_viewport)
        assert (tab.page.locator("figure img").count(), tab.page.locator("figure").count()) == (
            12,
            13,
        )
        tab.page.locator("#order").select_option("best")
        tab.page.wait_for_selector("figure:last-child:has-text('gone.wav')")
        tab.page.wait_for_selector("figure:nth-child(2):has-text('0.85')")
        assert tab.page.evaluate("document.body.scrollHeight <= 768")
        tab.press_keys("a", "r", "Shift+ArrowRight", "r")
        tab.enter_name("l", "=other")
        tab.page.locator("figure").nth(6).click()
        tab.page.locator("figure").nth(8).click(modifiers=["Shift"])
        tab.press_keys("a", "a", "u")
        tab.wait_for_text("Undone")
        tab.press_keys(" ")
        tab.page.wait_for_function("document.querySelector('audio')?.duration > 0.3")
        with tab.page.context.expect_page() as opened:
            tab.press_keys("v")
        opened.value.get_by_text("call 10 of 13").wait_for()
        tab.press_keys("t")
        tab.wait_for_text("Retrained")
        tab.wait_for_text("1-5 of 5")
        tab.press_keys("r")
        tab.page.wait_for_selector("figure.rejected")
        tab.wait_for_text("Verdicts are kept")
        assert is_clean(tab)
    tab.press_keys("a")
    tab.wait_for_text("the server has stopped")
    assert tab.page.locator("figure.confirmed").count() == 0
    tab.page.close()

    with browsing.run_server(table, page="review") as address:
        tab = browsing.Tab(browser, address)
        tab.wait_for_text("9 of 13 calls checked")
        tab.page.close()
    saved = vocalrs.load_calls(tmp_path / "hits.reviewed.csv")
    assert "".join(call.status[0] for call in saved[:5] + saved[6:9]) == "crrrmccc"
    assert (saved[4].label, table.read_bytes()) == ("=other", original)


def test_review_restores_label_shortcuts_when_a_merge_is_undone(browser, tmp_path):
    predictions = [replace(call, status="predicted") for call in write_songs(tmp_path, [0])]
    vocalrs.save_calls(predictions, table := tmp_path / "types.csv")
    with browsing.run_server(table, page="review") as address:
        tab = browsing.Tab(browser, address)
        names = tab.page.locator("#groups span")
        original_names = names.all_inner_texts()
        tab.enter_name("m", original_names[2])
        tab.wait_for_text(f"is now {original_names[2]}")
        assert names.all_inner_texts() == original_names[1:]
        tab.press_keys("u")
        tab.wait_for_text("Undone")
        assert names.all_inner_texts() == original_names
        tab.page.close()


def test_write_report_page_loads_images_and_audio_offline(browser, calls, model, tmp_path):
    vocalrs.write_report(path := tmp_path / "report.html", calls[:3], model=model)
    tab = browsing.Tab(browser, path.as_uri())
    tab.page.wait_for_function("[...document.querySelectorAll('audio')].every(x => x.duration > 0)")
    assert tab.page.evaluate("[...document.images].every(x => x.naturalWidth > 300)")
    assert (tab.page.locator("img").count(), tab.page.locator("audio").count()) == (7, 6)
    assert tab.page.locator("h1").inner_text() == f"Calls in {MARKUP}.wav"
    assert tab.page.locator("h3", has_text=MARKUP).count() == 1
    assert is_clean(tab)
    tab.page.close()
