"""The page in a real browser."""

import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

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
    page.on("request", lambda request: request.url.startswith(("data:", "blob:")) or events.append(request.url))

    def open_report(result):
        folder = saved(result) if isinstance(result, str) else ms.save(result, tmp_path / "saved")
        shutil.copy(folder / "report.html", alone)
        page.goto(alone.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [alone.as_uri()]


EVERY_ROW_WITH_ITS_CARD = """() => [...document.querySelectorAll("tr[data-feature]")].map((row) => {
    row.click();
    const titles = [...row.closest("table").tHead.rows[0].cells].map((title) => title.textContent);
    return {
        cells: Object.fromEntries(titles.map((title, i) => [title, row.cells[i].textContent])),
        section: row.closest("section").querySelector("h2").textContent,
        title: document.querySelector("#card h3").textContent,
        lines: [...document.querySelectorAll("#card .tests p:first-child > *")].map((line) => line.textContent),
    };
})"""
KINDS = ["comparison", "several", "quantity", "survival", "design", "visits", "tests_table", "hazards", "pooled"]


@pytest.mark.parametrize("name", KINDS)
def test_each_row_agrees_with_its_card(visit, name):
    rows = [row for row in visit(name).evaluate(EVERY_ROW_WITH_ITS_CARD) if "q" in row["cells"]]
    assert len(rows) >= 6
    for row in rows:
        cells, (verdict, *numbers) = row["cells"], row["lines"]
        term, is_hit, q = re.fullmatch(r"(.+): (?:(hit)|tested, not a hit), q = (\S+)", verdict).groups()
        assert (row["title"], q, bool(is_hit)) == (cells["Feature"], cells["q"], float(cells["q"]) < 0.05)
        assert {"design": cells.get("Effect"), "visits": row["section"].removeprefix("Term: ")}.get(name, term) == term
        if cells.get("to"):
            estimate = list(cells.values())[list(cells).index("95% from") - 1]
            assert numbers[0].endswith(f": {estimate} (95% interval {cells['95% from']} to {cells['to']})")
        if "log₂ fold change" in cells:
            folds = re.fullmatch(r"Fold change: (\S+) \(95% interval (\S+) to (\S+)\)", numbers[1]).groups()
            logs = [float(cells[title]) for title in ("log₂ fold change", "95% from", "to")]
            np.testing.assert_allclose(np.log2(np.array(folds, dtype=float)), logs, atol=0.013)  # both are rounded


@pytest.mark.parametrize("name", [name for name in KINDS if name != "design"])
def test_each_row_agrees_with_its_point(visit, name):
    """The points are read from the picture itself, and clicked where it has them."""
    page = visit(name)
    rows, n_checked = page.evaluate(EVERY_ROW_WITH_ITS_CARD), 0
    for figure in page.locator("figure[data-name^=volcano]").all():
        page.keyboard.press("Escape")
        section = figure.evaluate("figure => figure.closest('section').querySelector('h2').textContent")
        own = {row["title"]: row for row in rows if row["section"] == section}
        chart, seen = figure.get_attribute("data-name"), []
        pale, everyone = place_in_figure(page, chart, "#bfbfbf"), place_in_figure(page, chart, "opacity: 0.8")
        assert len(everyone) == len(own)
        for place, (title, verdict, tip) in zip(
            everyone, figure.locator("img").evaluate(CLICK_EACH, everyone), strict=True
        ):
            if sum(np.hypot(*np.subtract(everyone, place).T) < 2) == 1:  # no other point lies on it
                cells = own[title]["cells"]
                assert (verdict, tip) == (own[title]["lines"][0], f"{title}, q = {cells['q']}")
                assert (place in pale) == (float(cells["q"]) >= 0.05)
                seen.append((place[0], float(own[title]["lines"][1].split(": ")[-1].split()[0])))
        pixels, estimates = np.array(seen).T
        estimates = np.log(estimates) if "ratio" in own[title]["lines"][1] else estimates
        assert np.corrcoef(pixels, estimates)[0, 1] > 0.999
        n_checked += len(seen)
    assert n_checked >= 8


CLICK_EACH = """(image, places) => places.map(([clientX, clientY]) => {
    image.dispatchEvent(new PointerEvent("click", { clientX, clientY }));
    return ["#card h3", "#card .tests b", "#tip"].map((part) => document.querySelector(part).textContent);
})"""


@pytest.mark.parametrize("name", ["panel", "survival_panel"])
def test_a_panels_rows_agree_with_their_cards(visit, name):
    panel = getattr(reports, name)()
    rows = [row for row in visit(name).evaluate(EVERY_ROW_WITH_ITS_CARD) if "Coefficient" in row["cells"]]
    assert [row["title"] for row in rows] == panel.features
    for row in rows:
        coefficient, frequency = row["cells"]["Coefficient"], row["cells"]["Frequency"]
        assert row["lines"] == ["in the panel", f"Coefficient: {coefficient}", f"Chosen in {frequency} of the folds"]


def test_a_plans_rows_agree_with_their_cards(visit):
    rows = visit("plan").evaluate(EVERY_ROW_WITH_ITS_CARD)
    assert len(rows) >= 6
    for row in rows:
        measure, value = row["lines"][1].split(": ")
        assert (row["title"], measure) == (row["cells"]["Feature"], "Expected effect, in SDs")
        assert float(value) == pytest.approx(float(row["cells"]["Expected"]), abs=0.0051)  # the row has two decimals


def test_a_set_is_filtered_by_its_whole_name_and_opens_its_members(visit):
    result, page = reports.enrichment(), visit("enrichment")
    page.locator(".table input").first.fill("Pathway 1")
    (row,) = page.locator("[data-sheet=sets] tbody tr:visible").all()
    row.click()
    members = result.members.query("set == 'pathway 1'")
    assert page.locator("#card .matches b").all_text_contents() == members["name"].tolist()
    verdicts = page.locator("#card .matches span").all_text_contents()
    assert [text.startswith(" hit") for text in verdicts] == members["hit"].tolist()


@pytest.mark.parametrize("name", [*KINDS, "panel", "enrichment"])
def test_figures_are_described_and_no_code_name_is_shown(visit, name):
    page = visit(name)
    descriptions = page.locator("figure img").evaluate_all("all => all.map((image) => image.alt)")
    assert all(len(text.split(". ")) >= 2 for text in descriptions)
    ours = " ".join(page.locator("h2, th, figcaption, .caption").all_text_contents() + descriptions)
    users = {*getattr(getattr(getattr(reports, name)(), "study", None), "features", ()), "run_order"}
    assert set(re.findall(r"\b[a-z]+_[a-z_]+\b|\bms\.\w+", ours)) <= users


@pytest.mark.parametrize("name", [*KINDS, "panel", "enrichment"])
def test_nothing_in_a_saved_figure_reaches_its_edge(saved, name):
    for path in saved(name).glob("figures/*.png"):
        with Image.open(path) as image:
            pixels = np.asarray(image)
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert (pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == (255, 255), path.name


def test_the_search_says_what_became_of_any_feature(visit):
    result, page = reports.comparison(), visit("comparison")
    dropped, other = result.ledger.iloc[0], result.univariate["q"].idxmax()
    expected = {"β-alanine": "hit", other: "tested, not a hit", dropped["name"]: f"dropped: {dropped['rule']}"}
    for name, status in expected.items():
        page.locator("#search input").fill(name.upper())
        assert page.locator("#search li").first.text_content().startswith(f"{name} {status}")
        page.keyboard.press("Enter")
        assert page.locator("#card h3").text_content() == name
    block = page.locator(".table:has([data-sheet=markers])").first
    block.get_by_role("searchbox").fill(other)
    assert block.locator(".matches li").all_text_contents() == [f"{other} tested, not a hit"]


def test_a_table_is_one_tab_stop_and_focus_follows_the_card(visit):
    page = visit("comparison")
    block = page.locator(".table:has([data-sheet=markers])").first
    names = block.locator("td:first-child").all_text_contents()

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("(at => (at.querySelector('td, h3') ?? at).textContent)(document.activeElement)")

    block.get_by_role("searchbox").focus()
    assert press("Tab", "ArrowDown", "ArrowDown") == names[2]
    assert press("Enter", "ArrowDown") == names[3]
    assert page.evaluate("document.activeElement.id") == "card"
    assert press("Escape", "ArrowUp") == names[2]
    assert press("Home", "ArrowUp", "ArrowRight") == "q"
    assert press("End", "Tab") == "Save as CSV"


def test_what_is_saved_copied_or_printed_from_the_page(visit, saved):
    page, folder = visit("comparison"), saved("comparison")

    def download(button):
        with page.expect_download() as arrived:
            button.click()
        return arrived.value.path()

    as_svg, as_png = page.locator("#figure-volcano .save").all()
    assert download(as_svg).read_bytes() == (folder / "figures" / "volcano.svg").read_bytes()
    with Image.open(download(as_png)) as ours, Image.open(folder / "figures" / "volcano.png") as folders:
        assert ours.size == pytest.approx(folders.size, abs=5)
    block = page.locator(".table:has([data-sheet=markers])").first
    table = pd.read_csv(download(block.locator(".save")), index_col=0)
    assert "'=A1" in table.index
    np.testing.assert_allclose(table["q"], reports.comparison().univariate.loc[table.index.str.lstrip("'"), "q"])
    block.get_by_role("searchbox").fill("<b>")
    block.locator("tbody tr:visible").click()
    card = ElementTree.parse(download(page.locator("#card .save"))).getroot()
    assert ("<b>x</b>" in card.itertext(), len(card.findall(".//{*}circle"))) == (True, 28)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("#methods .save").click()
    assert page.evaluate("navigator.clipboard.readText()") == (folder / "methods.txt").read_text("utf-8")
    page.emulate_media(media="print")
    assert block.locator(".filtered:visible").text_content() == f"Filtered by “<b>”: 1 of {len(table)} rows."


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
    assert page.locator("#card circle").count() >= 24
    assert page.evaluate("document.images.length > 5 && [...document.images].every(image => image.naturalWidth > 0)")
    for width, media in ((1280, "screen"), (360, "screen"), (672, "print")):  # 672 is A4 within its margins
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#card").is_visible() == (media == "screen")


def dots(page, attribute):
    return np.array(
        page.locator("#card circle").evaluate_all(f"all => all.map(dot => +dot.getAttribute('{attribute}'))")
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
    for axes in svg.iterfind(".//{*}g[@id='axes_1']"):
        axes[:] = [part for part in axes if part.get("id") != "legend_1"]
    points = [use for use in svg.iter("{http://www.w3.org/2000/svg}use") if colour in use.get("style", "")]
    return [(box["x"] + zoom * float(use.get("x")), box["y"] + zoom * float(use.get("y"))) for use in points]


def test_a_clicked_row_shows_its_values_by_group_and_its_annotation(visit):
    result = screen()
    page = visit(result)
    card, rows = page.locator("#card"), page.locator("[data-sheet=markers] tbody tr")
    assert page.locator(".decisions li").all_text_contents() == list(result.decisions)
    assert rows.locator("td:first-child").all_text_contents()[:5] == [
        *COMPOUNDS[:2],
        "Alanine (M2)",
        "Alanine (M3)",
        "M4",
    ]
    assert card.is_hidden()
    page.get_by_role("button", name="estimate").click()
    rows.filter(has_text="Citrate").click()
    assert card.locator("h3").text_content() == "Citrate"
    assert card.locator(".key li").all_text_contents() == ["a: seen in 10 of 12", "b: n = 12"]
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
        assert page.locator("#tip").text_content() == page.locator("#card h3").text_content() == "Alanine (M2)"
        assert_on_a_line(dots(page, "cx"), result.study.samples["age"])
        assert_on_a_line(dots(page, "cy"), result.study.intensities["M2"])
        page.get_by_role("button", name="Close").click()


@pytest.mark.parametrize(("n_samples", "n_features"), [(100, 20_000), (5000, 400)])
def test_the_page_of_a_large_study_stays_small_and_works(visit, tmp_path, n_samples, n_features):
    page = visit(screen(n_samples, n_features, within=("time",)))
    assert (tmp_path / "report.html").stat().st_size < 4e6  # 2 MB of values, a table of 1000 rows, the figures
    page.locator("#search input").fill(f"M{n_features - 1}")
    assert page.locator("#search li").all_text_contents() == [f"M{n_features - 1} tested, not a hit"]
    page.locator("#search input").fill("")
    page.locator("[data-sheet=markers] tbody tr").nth(1).click()
    assert (page.locator("#card circle").count(), page.locator("#card rect").count()) == (n_samples, 6)
