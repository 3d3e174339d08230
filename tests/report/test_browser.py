"""The page in a real browser."""

import base64
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import metabostat as ms
from tests import reports
from tests.report.markers import COMPOUNDS, screen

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

    def open_report(result):
        folder = saved(result) if isinstance(result, str) else ms.save(result, tmp_path / "saved")
        shutil.copy(folder / "report.html", alone)
        page.goto(alone.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [alone.as_uri()]


def test_the_marker_table_sorts_and_filters(visit):
    markers = reports.comparison().markers.query("q < 0.05").sort_values(["q", "p"])
    block = visit("comparison").locator(".table:has([data-sheet=markers])").first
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


@pytest.mark.parametrize("name", ["comparison", "quantity", "design"])
def test_the_page_fits_a_laptop_a_phone_and_paper(visit, name):
    page = visit(name)
    page.locator("tr[data-feature]").first.click()
    assert page.locator("#marker circle").count() >= 24
    assert page.evaluate("document.images.length > 5 && [...document.images].every(image => image.naturalWidth > 0)")
    for width, media in ((1280, "screen"), (360, "screen"), (672, "print")):  # 672 is A4 within its margins
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#marker").is_visible() == (media == "screen")


def dots(page, attribute):
    return np.array(
        page.locator("#marker circle").evaluate_all(f"all => all.map(dot => +dot.getAttribute('{attribute}'))")
    )


def assert_on_a_line(pixels, values):
    """The page holds each value to 1 part in 254 of the range."""
    residuals = values - np.polyval(np.polyfit(pixels, values, 1), pixels)
    assert np.abs(residuals).max() < np.ptp(values) / 254


def place_in_figure(page, chart, colour):
    """The middle of each point of this colour in the SVG, in the page's pixels."""
    image = page.locator(f"#figure-{chart} img")
    image.scroll_into_view_if_needed()
    box, svg = image.bounding_box(), ElementTree.fromstring(base64.b64decode(image.get_attribute("src").split(",")[1]))
    zoom = box["width"] / float(svg.get("viewBox").split()[2])
    points = [use for use in svg.iter("{http://www.w3.org/2000/svg}use") if colour in use.get("style", "")]
    return [(box["x"] + zoom * float(use.get("x")), box["y"] + zoom * float(use.get("y"))) for use in points]


def test_a_clicked_row_shows_its_values_by_group_and_its_annotation(visit):
    result = screen()
    page = visit(result)
    card, rows = page.locator("#marker"), page.locator("[data-sheet=markers] tbody tr")
    assert page.locator(".decisions li").all_text_contents() == list(result.decisions)
    assert rows.locator("td:first-child").all_text_contents()[:5] == [
        *COMPOUNDS[:2],
        "Alanine (M2)",
        "Alanine (M3)",
        "M4",
    ]
    assert card.is_hidden()
    page.get_by_role("button", name="effect").click()
    rows.filter(has_text="Citrate").click()
    assert card.locator("h3").text_content() == "Citrate"
    assert card.locator("li").all_text_contents() == ["a: seen in 10 of 12", "b: n = 12"]
    assert card.locator("dd").all_text_contents() == ["M0", str(result.study.features.loc["M0", "mz"])]
    values = result.study.intensities["M0"].dropna()
    assert_on_a_line(
        dots(page, "cy"), values[result.study.samples["group"][values.index].sort_values(kind="stable").index]
    )
    rows.filter(has_text="</script>").press("Enter")
    assert card.locator("h3").text_content() == COMPOUNDS[1]
    page.keyboard.press("Escape")
    assert card.is_hidden()


def test_points_show_their_names_and_a_clicked_one_its_values_against_a_quantity(visit):
    result = screen(against="age")
    page = visit(result)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.mouse.move(*place_in_figure(page, "box_plot", "#0072b2")[0])
        assert page.locator("#tip").text_content() == "s1"  # s0 is a gap
        page.mouse.click(*place_in_figure(page, "volcano", "#0072b2")[2])
        assert page.locator("#tip").text_content() == page.locator("#marker h3").text_content() == "Alanine (M2)"
        assert_on_a_line(dots(page, "cx"), result.study.samples["age"])
        assert_on_a_line(dots(page, "cy"), result.study.intensities["M2"])
        page.get_by_role("button", name="Close").click()


@pytest.mark.parametrize(("n_samples", "n_features"), [(100, 20_000), (5000, 400)])
def test_the_page_of_a_large_study_stays_small_and_works(visit, tmp_path, n_samples, n_features):
    page = visit(screen(n_samples, n_features, within=("time",)))
    assert (tmp_path / "report.html").stat().st_size < 4e6  # 2 MB of values, a table of 1000 rows, the figures
    page.locator("[data-sheet=markers] tbody tr").nth(1).click()
    assert (page.locator("#marker circle").count(), page.locator("#marker rect").count()) == (n_samples, 6)
