"""What a saved folder says is what the result holds."""

import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import openpyxl
import pandas as pd
import pytest

import metabostat as ms
from metabostat.report import page
from tests import reports
from tests.reports import CASE, NAMES, REFERENCE, page_table, saved_table


def opening(folder):
    answer = re.search(r'<div class="answer \w+">(.*?)</div>', (folder / "report.html").read_text("utf-8"), re.S)[1]
    return [unescape(sentence) for sentence in re.findall("<p>(.*?)</p>", answer)]


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", ["comparison", "noise", "several", "quantity", "design"])
def test_a_folder_holds_the_whole_analysis_and_opens_with_the_answer(saved, name):
    folder, result = saved(name), getattr(reports, name)()
    assert {path.name for path in folder.iterdir()} == {
        "report.html",
        "methods.txt",
        "run.json",
        "tables.xlsx",
        "tables",
        "figures",
        "reproduce.R",
        "reproduce.rds",
        "default_model.R",
    }
    svg, png = ({path.stem for path in folder.glob(f"figures/*.{kind}")} for kind in ("svg", "png"))
    assert svg == png == set(re.findall('id="figure-(.*?)"', (folder / "report.html").read_text("utf-8")))
    sheets = openpyxl.load_workbook(folder / "tables.xlsx", read_only=True).sheetnames
    assert {*sheets} == {"contents", *(path.stem for path in folder.glob("tables/*.csv"))}
    headline = [
        sentence for sentence in result.headline if sentence not in getattr(result, "cautions", result.audit.warnings)
    ]
    sentences = opening(folder)
    if name == "design":
        overview = sentences.pop(0)
        assert all((f'"{factor}"' in overview) == (p <= 0.05) for factor, p in result.summary["p_adjusted"].items())
    assert sentences[: len(headline)] == headline


def test_noise_says_first_that_there_is_no_evidence(saved):
    assert opening(saved("noise"))[0].startswith("There is no evidence")
    assert not list(saved("noise").glob("figures/box_plot*"))


def test_the_saved_tables_are_the_results_own(saved):
    result, folder = reports.comparison(), saved("comparison")
    book = pd.read_excel(folder / "tables.xlsx", sheet_name=None, index_col=0, engine="openpyxl")
    for name in ("summary", "markers", "univariate", "predictions"):
        own = getattr(result, name).select_dtypes("number")
        np.testing.assert_array_equal(saved_table(folder, name).loc[own.index, own.columns], own)
        np.testing.assert_allclose(book[name].loc[own.index, own.columns], own, rtol=1e-15)  # a workbook has 16 digits
    assert len(result.ledger)
    assert saved_table(folder, "ledger")["name"].tolist() == result.ledger["name"].tolist()


def test_the_numbers_in_the_page_are_the_results_own(saved):
    result = reports.comparison()
    summary, markers = (page_table(saved("comparison"), name) for name in ("summary", "markers"))
    for shown, column in {"Q²": "q2", "Apparent Q²": "q2_apparent", "AUC": "auc", "Selected": "n_selected"}.items():
        np.testing.assert_allclose(summary[shown].astype(float), result.summary[column], atol=0.00501)
    hits = result.markers[result.markers["q"] < 0.05].sort_values(["q", "p"])
    assert markers.index.tolist() == hits.index.tolist()
    assert markers["Higher in"].tolist() == hits["higher_in"].tolist()
    np.testing.assert_allclose(markers["q"].astype(float), hits["q"], rtol=0.005)
    changes = hits[["log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"]]
    np.testing.assert_allclose(markers[["log₂ fold change", "95% from", "to"]].astype(float), changes, atol=0.00501)
    np.testing.assert_array_equal(markers["mz"].astype(float), hits["mz"])
    assert ("note" in markers, "msms" in markers) == (True, False)
    assert saved_table(saved("comparison"), "markers")["msms"].tolist() == result.markers["msms"].tolist()
    figures = re.findall("<li><b>(.*?)</b>", (saved("comparison") / "report.html").read_text("utf-8"))
    q2 = result.summary["q2"]
    assert result.best is None
    assert figures[:3] == [
        f"{len(hits)} of {len(result.markers)}",
        f"{result.p:g}",
        f"{q2.min():.2f} to {q2.max():.2f}",
    ]


def test_the_markers_come_before_the_methods_and_the_checks_under_their_compound_names(saved):
    html = (saved("several") / "report.html").read_text("utf-8")
    titles = re.findall("<h2>(.*?)</h2>", html)
    assert titles[:4] == ["Markers", "How well each method predicts", "What each method selects", "Checks"]
    assert page_table(saved("several"), "markers")["ID"].to_dict() == {
        "Citrate": "M0",
        "Alanine (M1)": "M1",
        "Alanine (M2)": "M2",
    }
    assert "Citrate" in svg_texts(saved("several") / "figures" / "volcano.svg")
    assert saved_table(saved("several"), "confusion").loc["lasso", "samples"].sum() == pytest.approx(24)


def test_a_users_own_method_is_in_the_table_the_figures_and_the_methods_text(saved):
    folder = saved("quantity")
    assert page_table(folder, "summary").index.tolist() == ["My $ridge$"]
    assert any(text.startswith("My $ridge$: Q²") for text in svg_texts(folder / "figures" / "predicted.svg"))
    text = (folder / "methods.txt").read_text("utf-8")
    assert "Ridge regression was fitted." in text
    assert not re.search("LASSO|PLS|AUC|stratified", text)


def test_hits_that_follow_the_overall_level_are_marked_in_their_rows(tmp_path):
    rng, case = np.random.default_rng(0), np.repeat([0, 1], 15)
    values = rng.normal(12, 0.3, (30, 60)) + np.outer(case, [2, 2, *[0] * 58]) - 0.6 * case[:, None]
    study = ms.Study(pd.DataFrame(values).add_prefix("F"), pd.DataFrame({"case": case}), intensity_scale="log2")
    result = ms.compare_methods(study, "case", arms={"own": ms.PLSDA(1)}, **reports.QUICK | {"n_permutations": 0})
    ms.save(result, tmp_path)
    assert {"F0", "F1"} <= set(page_table(tmp_path, "markers").index) == set(result.markers.query("q < 0.05").index)
    assert len(followers := saved_table(tmp_path, "overall_level")) > 40
    marks = page_table(tmp_path, "markers")["Follows the overall level"]
    assert set(marks.index[marks == "yes"]) == set(followers.index)
    text = (tmp_path / "methods.txt").read_text("utf-8")
    assert "overall level" in text
    assert "The fold change is the ratio of the geometric means" in text


def test_the_numbers_of_a_design_are_the_results_own(saved):
    result, folder = reports.design(), saved("design")
    shown = page_table(folder, "summary")
    for name, column in {"Accuracy": "accuracy", "Chance": "chance"}.items():
        np.testing.assert_allclose(shown[name].str.rstrip("%").astype(float), 100 * result.summary[column], atol=0.0501)
    assert opening(folder)[1:] == [each for each in result.headline if each not in result.cautions]
    np.testing.assert_allclose(saved_table(folder, "markers")["q"], result.markers["q"])
    entries = saved_table(folder, "confusion")
    assert len(entries) == 18
    for factor, row in entries.iterrows():
        assert row["share"] == result.confusion[factor].loc[row["true"], row["predicted"]]


def test_the_methods_say_what_ran(saved):
    result, text = reports.comparison(), (saved("comparison") / "methods.txt").read_text("utf-8")
    dropped = (result.ledger["rule"] == "QC CV").sum()
    expected = [
        "2 repeats of stratified 4-fold",
        "19 permutations",
        "10 bootstrap",
        "seed was 0",
        "Drift was corrected",
    ]
    expected += [f"QC CV under 20% ({dropped} removed)", f"λ = {result.models['lasso'].penalty_:.3g}"]
    for words in (*expected, f"numpy {np.__version__}", f"This left {len(result.markers)} features in 28 samples"):
        assert words in text
    assert "penalized" not in text.replace("L1 penalized", "")
    body, references = text.rsplit("\n\n", 1)
    assert list(dict.fromkeys(re.findall(r"\[(\d+)\]", body))) == re.findall(r"^\[(\d+)\]", references, re.M)
    assert "[@" not in text
    without_qcs = (saved("noise") / "methods.txt").read_text("utf-8")
    assert not re.search("QC|Drift|log₂", without_qcs)
    assert "over 10 splits, each holding out one replicate" in (saved("design") / "methods.txt").read_text("utf-8")


def test_names_stay_text_everywhere(saved):
    folder = saved("comparison")
    html = (folder / "report.html").read_text("utf-8")
    assert not any(raw in html for raw in ("<b>x</b>", "<i>$y", "<script>alert"))
    assert {*NAMES} <= {*page_table(folder, "markers").index} & {*saved_table(folder, "markers").index}
    drawn = {text for path in folder.glob("figures/*.svg") for text in svg_texts(path)}
    assert {*NAMES[:5], CASE, REFERENCE} <= drawn
    assert {*NAMES[:3]} <= {*svg_texts(saved("design") / "figures" / "confusion_1_u_a.svg")}
    cells = [cell for sheet in openpyxl.load_workbook(folder / "tables.xlsx") for row in sheet for cell in row]
    assert {*NAMES, CASE, REFERENCE} <= {cell.value for cell in cells}
    assert all(cell.data_type != "f" for cell in cells)
    assert not any(re.search('(^|,)"?=', path.read_text("utf-8-sig"), re.M) for path in folder.glob("tables/*.csv"))


def test_an_inspection_shows_the_qcs_before_and_after_whatever_matplotlibs_settings(tmp_path):
    result = ms.inspect(reports.comparison().study, "group")
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        ms.save(result, tmp_path)
        assert dict.__eq__(matplotlib.rcParams, before)
    assert {path.stem for path in tmp_path.glob("figures/*.svg")} >= {
        "scree",
        "variance_shares",
        "pca_before",
        "pca_after",
        "drift_before",
        "drift_after",
        "qc_cv",
    }
    assert "PCA before correction, by batch" in svg_texts(tmp_path / "figures" / "pca_before.svg")
    np.testing.assert_array_equal(saved_table(tmp_path, "qc_summary"), result.qc)


def test_a_table_of_codings_is_saved_alone(tmp_path):
    table = ms.compare_codings(reports.design().study, ordinal=["time"], codings=["structured", "cells"], n_splits=3)
    ms.save(table, tmp_path)
    np.testing.assert_array_equal(saved_table(tmp_path, "codings"), table)
    assert page_table(tmp_path, "codings").loc["time", "cells"] == f"{table.loc['time', 'cells']:.1%}"


def test_a_long_table_is_cut_in_the_page_and_says_so(tmp_path):
    ms.save(pd.DataFrame({"x": np.arange(page.PAGE_ROWS + 5.0)}), tmp_path)
    assert len(page_table(tmp_path, "table")) == page.PAGE_ROWS
    assert f"first {page.PAGE_ROWS} of {page.PAGE_ROWS + 5} rows" in (tmp_path / "report.html").read_text("utf-8")
    assert len(saved_table(tmp_path, "table")) == page.PAGE_ROWS + 5


@pytest.mark.usefixtures("no_figures")
def test_an_audit_warning_stands_beside_the_answer(tmp_path):
    result = ms.inspect(reports.noise().study, "group")
    finding = result.audit.findings[0]._replace(verdict="warning", finding="Confounded with <age>.")
    ms.save(replace(result, audit=replace(result.audit, findings=[finding])), tmp_path)
    assert "<b>Caution.</b> Confounded with &lt;age&gt;." in (tmp_path / "report.html").read_text("utf-8")


def test_other_things_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ms.InputError, match="save takes the result of a workflow"):
        ms.save(tmp_path / "out", reports.noise())
    with pytest.raises(ms.InputError, match="codings= goes with"):
        ms.save(reports.noise(), tmp_path / "out", codings=pd.DataFrame())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cages", ["xxxxxxyyyyyy", "wwwxxxyyyzzz"])
def test_a_factor_that_cannot_be_tested_is_reported_as_such(tmp_path, cages):
    sheet = pd.DataFrame({"g": list("aaaaaabbbbbb"), "cage": list(cages)})
    values = np.random.default_rng(0).normal(size=(12, 20)) + 5 * (sheet[["g"]] == "b").to_numpy()
    result = ms.analyse_design(ms.Study(pd.DataFrame(values), sheet), ["g", "cage"], n_splits=8, n_permutations=19)
    ms.save(result, tmp_path)
    assert result.headline[0].startswith(("No factor was tested", '"g" could not be tested'))
    assert "cannot be told apart" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("formula", ["group / time", "poly(day, 2)", "ordered(time)", "0 + time"])
def test_a_term_has_contrasts_only_where_it_compares_levels(formula, tmp_path):
    study = ms.datasets.simulate_visits(n_features=10)
    study.samples["day"] = pd.factorize(study.samples["time"])[0] * 7.0
    fit = ms.fit_features(study, formula, subject=False, moderate=False)
    term = fit.summary.index[-1]
    ms.save(fit, tmp_path)
    effects = fit.effects(term)
    assert (effects is not None) == (formula in ("ordered(time)", "0 + time"))
    if effects is not None:
        means = fit.values["m0001"].groupby(fit.variables["time"], observed=True).mean()
        later, earlier = effects.loc["m0001", "contrast"].split(" against ")
        assert effects.loc["m0001", "estimate"] == pytest.approx(means[later] - means[earlier])
