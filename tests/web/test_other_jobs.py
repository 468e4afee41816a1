"""Cracks, Oddy tests and equipment condition in a real Chromium."""

import csv
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.test_pages import click_button, click_pixel
from undersight import condition, convert, oddy
from undersight.cli import main
from undersight.condition.demo import write_board
from undersight.cracks.demo import demo_wall
from undersight.oddy.demo import render_demo_photo
from undersight.simulate.board import STATES, board_recording
from undersight.web.workspace import DEFAULT_LIBRARY


def select_job(page, job):
    page.locator(".choice", has_text=job).click()


def download_text(page, button):
    with page.expect_download() as saved:
        click_button(page, button)
    return saved.value.path().read_text("utf-8-sig")


def test_cracks_review_updates_verdict(page, tmp_path):
    Image.fromarray(demo_wall().photo).save(tmp_path / "wall.png")
    select_job(page, "Cracks")
    page.get_by_label("Pixel size (mm)").fill("0.25")
    page.locator("#files").set_input_files(tmp_path / "wall.png")
    expect(page.locator(".verdict.flagged")).to_be_visible()
    rows = list(csv.DictReader(download_text(page, "Download findings").splitlines()))
    assert 140 < max(float(row["length_mm"]) for row in rows) < 170  # drawn 155 mm long
    for _ in rows:
        page.keyboard.press("n")
        page.keyboard.press("r")
    # The wall has a joint too, which the photo alone cannot tell from a straight crack.
    expect(page.locator(".verdict.inconclusive h1")).to_contain_text("may be a joint or a crack")


def test_condition_prediction_shows_state(page, api, tmp_path):
    states = (STATES[0], STATES[-1])
    write_board(tmp_path / "board", 6, states=states)
    condition.fit(tmp_path / "board", api.directory / "board.model", classifiers="linear")
    convert(board_recording(states[1], 99, (72, 96), 35), tmp_path / "today.h5")
    select_job(page, "Condition")
    click_button(page, "Model")
    click_button(page, "board.model")
    page.locator("#files").set_input_files(tmp_path / "today.h5")
    expect(page.locator(".verdict.flagged h1")).to_contain_text(states[1], ignore_case=True)
    assert "Components" in download_text(page, "Download report")


def test_oddy_ratings_create_library(page, api, tmp_path):
    Image.fromarray(render_demo_photo("PPU", 7)).save(tmp_path / "7_Si.png")
    select_job(page, "Oddy")
    page.locator("#files").set_input_files(tmp_path / "7_Si.png")
    expect(page.locator("h1")).to_contain_text("Review")
    for number, rating in enumerate(["Permanent"] * 4 + ["Unsuitable"] * 2):
        page.locator(".summary").nth(number).click()
        click_button(page, rating)
        expect(page.locator(".summary.accepted")).to_have_count(number + 1)
    expect(page.locator("h1")).to_contain_text("Unsuitable")
    click_button(page, "Add accepted coupons to the library")
    expect(page.get_by_role("alert")).to_contain_text("6 coupons added")
    references = oddy.Library.load(api.directory / DEFAULT_LIBRARY).references
    assert sorted(entry.metal for entry in references if entry.rating == "U") == ["Pb", "Pb"]
    (row,) = csv.DictReader(download_text(page, "Download the sheet").splitlines())
    assert (row["test"], row["verdict"], row["Pb"]) == ("7", "U", "U")


def test_oddy_corrected_box_is_rated_again(page, api):
    select_job(page, "Oddy")
    click_button(page, "Try the demo")
    page.locator(".summary").first.click()
    images = page.locator(".references img")
    expect(images).to_have_count(4)
    expect(images.last).not_to_have_js_property("naturalWidth", 0)
    result = "undersight-results/demos/simulated-test"
    before = api.get_view(result)["findings"][0]
    x0, y0, x1, y1 = before["box"]
    click_button(page, "Redraw")
    click_pixel(page, x0 + 3.5, y0 + 3.5)
    with page.expect_response(lambda response: "/api/result?" in response.url):
        click_pixel(page, x1 - 3.5, y0 + 0.7 * (y1 - y0))
    after = api.get_view(result)["findings"][0]
    assert after["loops"][0][0] == [x0 + 3, y0 + 3]
    assert (after["remark"], after["status"]) == ("redrawn", "open")
    assert after["details"]["references"] != before["details"]["references"]
    assert after["label"][:3] == before["label"][:3]


def test_oddy_sheet_matches_command_with_tests_table_and_unreadable_photo(api, monkeypatch):
    (directory := api.directory / "museum").mkdir()
    monkeypatch.chdir(directory)
    Image.fromarray(render_demo_photo("PPP", 7)).save("front.jpg")
    Path("back.jpg").write_text("not a photo")
    Path("tests.csv").write_text("photo,test\nfront.jpg,felt\nback.jpg,felt\n")
    with pytest.raises(SystemExit, match="1"):
        main(["oddy", "grade", "front.jpg", "back.jpg", "--tests", "tests.csv", "-o", "out"])
    query = {"result": "museum/out/front"}
    assert api.get("oddy/sheet", params=query).content == Path("out/tests.csv").read_bytes()
    for finding in api.get_view(query["result"])["findings"]:
        label = f"{finding['label'][:2]}-P"
        view = api.update_finding(query["result"], finding["key"], label=label, status="accepted")
    (row,) = csv.DictReader(api.get("oddy/sheet", params=query).text.splitlines())
    assert (view["verdict"], row["test"], row["verdict"]) == ("P", "felt", "review")
