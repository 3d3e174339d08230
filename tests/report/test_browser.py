"""The page in a real browser."""

import shutil

import pytest

from tests import reports

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, saved, tmp_path):
    """Opens a report away from its folder; afterwards it must have logged nothing and requested nothing else."""
    page, events, alone = browser.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))

    def open_report(name):
        shutil.copy(saved(name) / "report.html", alone)
        page.goto(alone.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [alone.as_uri()]


def test_the_marker_table_sorts_and_filters(visit):
    markers, block = reports.comparison().markers, visit("comparison").locator(".table:has([data-sheet=markers])")
    names = block.locator("tbody tr:visible td:first-child")
    assert names.all_text_contents() == markers.index.tolist()
    for ascending in (True, False):
        block.get_by_role("button", name="log₂ fold change").click()
        assert names.all_text_contents() == markers["log2_fold_change"].sort_values(ascending=ascending).index.tolist()
    block.get_by_role("button", name="q", exact=True).click()
    assert markers.loc[names.all_text_contents(), "q"].is_monotonic_increasing
    for typed, name in {"pc(16:0": "PC(16:0/18:1)", "<b>": "<b>x</b>", "β-ALA": "β-alanine"}.items():
        block.get_by_role("searchbox").fill(typed)
        assert names.all_text_contents() == [name]
    assert block.locator("output").text_content() == f"1 of {len(markers)} rows"
    block.get_by_role("searchbox").fill("")
    assert names.count() == len(markers)


@pytest.mark.parametrize("name", ["comparison", "noise", "design"])
def test_the_page_fits_a_laptop_a_phone_and_paper(visit, name):
    page = visit(name)
    assert page.evaluate("document.images.length > 8 && [...document.images].every(image => image.naturalWidth > 0)")
    for width, media in ((1280, "screen"), (360, "screen"), (672, "print")):  # 672 is A4 within its margins
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
