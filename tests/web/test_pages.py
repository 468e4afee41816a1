"""The hidden-defects flow in a real Chromium."""

import base64
import shutil

import numpy as np
from playwright.sync_api import expect

import undersight

expect.set_options(timeout=120_000)


def open_result(page, api, plate):
    result = api.compute_result(job="defects", inputs=[plate], options={"material": "cfrp"})
    page.goto(f"{api.address}#result={result}")
    expect(page.locator("h1")).to_have_text("2 defects found")
    return api.directory / result


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_pixel(page, x, y):
    position = page.locator(".stage").evaluate(
        "(node, [x, y]) => new DOMPoint(x, y).matrixTransform(node.getScreenCTM()).toJSON()", [x, y]
    )
    page.mouse.click(position["x"], position["y"])


def test_drop_starts_job(page, recording):
    page.get_by_label("Material").select_option("cfrp")
    transfer = page.evaluate_handle(
        """(content) => {
            const transfer = new DataTransfer();
            const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
            transfer.items.add(new File([bytes], "dropped.h5"));
            return transfer;
        }""",
        base64.b64encode(recording.read_bytes()).decode(),
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": transfer})
    expect(page.locator("h1")).to_have_text("2 defects found")
    expect(page.locator(".summary").first).to_contain_text("depth")


def test_upload_accepts_frame_directory(page, recording, tmp_path):
    read = undersight.read(recording)
    for number, frame in enumerate(read.frames[:]):
        np.savetxt(tmp_path / f"frame{number}.csv", frame, "%.3f", ",")
    page.get_by_label("Frame rate (Hz)").fill(str(read.fps))
    page.locator("#folder").set_input_files(tmp_path)
    expect(page.locator("h1")).to_have_text("2 defects found")


def test_picker_escapes_file_name(page, api, recording):
    name = "&lt;b&gt; 'é' #1.h5"
    shutil.copy(recording, api.directory / name)
    click_button(page, "Pick from the served directory")
    click_button(page, name)
    expect(page.locator(".verdict strong")).to_have_text(name)


def test_alert_names_invalid_file(page, tmp_path):
    (tmp_path / "notes.npy").write_text("no array")
    page.locator("#files").set_input_files(tmp_path / "notes.npy")
    expect(page.get_by_role("alert")).to_contain_text("notes.npy")


def test_cancel_button_stops_job(page, api, plate):
    names = [
        shutil.copy(api.directory / plate, api.directory / f"many{k}.h5").name for k in range(200)
    ]
    api.post("jobs", json={"job": "defects", "inputs": names})
    page.reload()
    expect(page.get_by_role("progressbar")).to_be_visible()
    click_button(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("Cancelled")


def test_viewer_shows_frames_maps_and_curves(page, api, plate):
    open_result(page, api, plate)
    image = page.locator(".stage image")
    page.get_by_label("Show").select_option("map:1")
    expect(image).to_have_attribute("data-shown", "map:1")
    page.get_by_label("Frame", exact=True).fill("12")
    expect(image).to_have_attribute("data-shown", "frame:12")
    with page.expect_request(lambda request: "low=21" in request.url):
        page.get_by_label("Lowest value").fill("21")
        page.keyboard.press("Enter")
    click_button(page, "Play")
    expect(image).not_to_have_attribute("data-shown", "frame:12")
    click_pixel(page, 24.5, 25.5)
    expect(page.locator(".probe .legend")).to_have_text("Pixel 24, 25Sound material nearby")
    click_button(page, "Zoom in")
    assert page.locator(".stage").get_attribute("viewBox").split()[2] == "64"
    click_button(page, "Fit")
    click_button(page, "Draw a region")
    click_pixel(page, 2.5, 2.5)
    click_pixel(page, 47.5, 55.5)
    expect(page.locator(".probe .legend")).to_contain_text("Region 2, 2 to 48, 56")
    click_button(page, "Inspect only this region")
    expect(page.locator("h1")).to_have_text("1 defect found in the region x 2–48, y 2–56")


def test_review_persists_and_exports(page, api, plate):
    directory = open_result(page, api, plate)
    page.locator(".summary").first.click()
    click_button(page, "Reject")
    expect(page.locator("h1")).to_have_text("1 defect found")
    page.get_by_label("Note").fill("<img src=x> glue")
    page.locator(".summary").last.click(delay=300)
    for action, (x, y) in (("Redraw", (60, 32)), ("Add", (10, 44))):
        click_button(page, action)
        for corner in ((0, 0), (16, 0), (16, 16), (0, 16), (0, 0)):
            click_pixel(page, x + corner[0], y + corner[1])
    expect(page.locator(".summary em")).to_have_text(["rejected", "redrawn", "added"])
    page.reload()
    page.locator(".summary").first.click()
    expect(page.get_by_label("Note")).to_have_value("<img src=x> glue")
    assert [finding.area_px for finding in undersight.load_reviewed(directory).findings] == [
        256,
        256,
    ]
    for kind, suffix in (("report", "html"), ("findings", "csv"), ("labels", "zip")):
        with page.expect_download() as saved:
            click_button(page, f"Download {kind}")
        assert saved.value.suggested_filename == f"{directory.name}-{kind}.{suffix}"


def test_review_works_by_keyboard_at_tablet_width(page, api, plate):
    page.set_viewport_size({"width": 768, "height": 1024})
    open_result(page, api, plate)
    for key in "nanrf":
        page.keyboard.press(key)
    for arrow in ("ArrowDown", "ArrowLeft", "ArrowUp"):
        page.keyboard.press(f"Shift+{arrow}")
        page.keyboard.press(f"Shift+{arrow}")
        page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".summary em")).to_have_text(["accepted", "rejected", "added"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 768


def test_demo_button_opens_result(page):
    click_button(page, "Try the demo")
    expect(page.locator(".verdict")).to_contain_text("simulated")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_api_page_works_offline(page):
    page.get_by_role("link", name="API").click()
    page.get_by_text("GET /api/about").click()
    page.get_by_role("button", name="Send").first.click()
    expect(page.locator("pre").first).to_contain_text(undersight.__version__)
