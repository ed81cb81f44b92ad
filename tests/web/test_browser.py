"""The explorer and the report, in Chromium."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from mmkg.report.page import compare

pytestmark = pytest.mark.xdist_group("web")
PHONE = {"width": 360, "height": 740}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def address(shown_model, tmp_path_factory):
    shown_model.save(folder := tmp_path_factory.mktemp("served") / "model")
    command = [sys.executable, "-m", "mmkg", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+/", line)))
        finally:
            server.terminate()


@pytest.fixture
def page(browser):
    """No script may fail, no label may run, and nothing may be fetched from elsewhere."""
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda one: re.match(r"(blob:)?http://127\.0\.0\.1:|file:|data:", one.url) or problems.append(one.url),
    )
    yield page
    assert (problems, page.evaluate("window.broken")) == ([], None)
    page.close()


@pytest.fixture(scope="module")
def report(shown_model, shown_graph, fit, tmp_path_factory):
    (typed := shown_model.add(descriptions={"fox": "a red creature"})).types(shown_graph)
    others = {"<b>weak</b>": fit(shown_graph, views="structure", epochs=0.3)}
    file = tmp_path_factory.mktemp("report") / "report.html"
    return file.as_uri(), typed.report(shown_graph, out=file, name="fused", compare=others)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_search_and_predict_by_keyboard_alone(page, address, shown_model):
    page.goto(address)
    expect(page.locator("h1")).to_have_text("Explore the graph")
    page.keyboard.press("/")
    page.keyboard.type("GREEN T")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Green Town")
    while page.evaluate("document.activeElement.ariaLabel") != "Relation":
        page.keyboard.press("Tab")
    for keys in ("lives", "Tab", "ArrowDown", "Tab", "Enter"):
        (page.keyboard.type if keys.islower() else page.keyboard.press)(keys)
    wanted = shown_model.predict(None, "lives_in", "greenhub", top=8, include_known=True)["head"].tolist()
    expect(page.locator("#answers summary a")).to_have_text(wanted)
    expect(page.locator("#answers details[open]")).to_contain_text("Parts of the score")


def test_a_new_entity_from_text_and_from_a_picture(page, address, pictures):
    page.set_viewport_size(PHONE)
    page.goto(address + "#new")
    page.get_by_label("Description").fill("a yellow creature")
    page.get_by_text("Place it").click()
    neighbours = page.locator(".tiles a")
    expect(neighbours.first).to_contain_text("yellow", ignore_case=True)
    expect(page.locator("section", has_text="Likely types")).to_contain_text("/creature")
    assert fits(page)
    page.get_by_text("Clear").click()
    page.locator("#drop input").set_input_files(pictures["blue"][0])
    expect(neighbours.first).to_contain_text(re.compile("blue|Twin", re.I))
    expect(page.locator(".tiles img").first).to_be_visible()


def test_labels_stay_text_in_the_explorer(page, address, markup):
    page.goto(address)
    for label in markup:
        page.get_by_role("combobox", name="Search").fill(label)
        page.get_by_role("option", name=label).click()
        expect(page.locator("h1")).to_have_text(label)
        expect(page.locator(".hero p").last).to_have_text(f"a red {label}")
        expect(page.locator("dt").first).to_have_text("<i>likes</i> →")
        assert not page.locator("main b").count()


def test_the_openapi_page_needs_no_network(page, address):
    page.goto(address + "docs")
    expect(page.get_by_text("/similar")).to_be_visible()


def test_the_report(page, report, shown_model, shown_graph, markup):
    page.goto(report[0])
    sections = ["Map", "Results", "Attention", "Views", "Training", "Calibration", "Typing", "Data"]
    expect(page.locator("h2")).to_have_text(sections)
    assert page.locator(".chart .plot-container").count() == page.locator(".chart").count() >= 10
    expect(page.locator("#comparison")).to_contain_text(f"{report[1]['models']['fused']['mrr']:.3f}")
    assert report[1]["models"]["<b>weak</b>"]["gain_interval"][1] < 0
    expect(page.locator("#results .legendtext").nth(1)).to_have_text("<b>weak</b>")
    for label in markup:
        page.get_by_label("Find an entity").fill(label)
        page.keyboard.press("Enter")
        expect(page.locator(".mark.found")).to_have_text(label)
    assert page.locator(".mark.found img").evaluate("picture => picture.naturalWidth")
    before = page.locator(".mark.found").get_attribute("style")
    page.locator("#points").press("ArrowLeft")
    expect(page.locator(".mark.found")).not_to_have_attribute("style", before)


def test_the_report_on_a_phone(page, report):
    page.set_viewport_size(PHONE)
    page.goto(report[0])
    expect(page.locator(".mark").first).to_be_visible()
    assert fits(page)


def test_bootstrap_intervals_agree_with_the_normal_ones():
    first = pd.Series(np.random.default_rng(0).random(2000))
    rows, common = compare({"first": first, "second": (first + 0.01)[500:]})
    mean, error = first[500:].mean(), first[500:].sem()
    assert common == 1500
    assert rows["first"]["interval"] == pytest.approx([mean - 1.96 * error, mean + 1.96 * error], abs=0.3 * error)
    assert rows["second"]["gain_interval"] == pytest.approx([0.01, 0.01])
