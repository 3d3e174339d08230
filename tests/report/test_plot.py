"""Figures draw the result's own numbers, and nothing in them is clipped or overlaps."""

from collections import Counter
from io import StringIO
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import cbook, cycler, pyplot, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.text import Text
from scipy.stats import zscore

import metabostat as ms
from metabostat.report.plot.style import OwnFigure
from tests.reports import CASE, NAMES, REFERENCE, assert_shows, comparison, design, draw, noise, quantity, several

OF_ANY = ["box_plot", "drift", "heat_map", "qc_cv", "vip"]
OF_DESIGNS = ["asca_scores", "confusion", "factor_null", "interaction", "y_coding"]
BY_OUTCOME = ["changes", "confusion", "fitted_scores", "lasso_path", "opls_scores", "pca", "roc", "volcano"]
OF_METHODS = ["coefficients", "loadings", "overlap", "permutation_null", "q2", "s_plot", "selection_frequency"]
CASES = [(name, comparison) for name in (*OF_ANY, *BY_OUTCOME, *OF_METHODS, "venn")]
CASES += [(name, result) for name in (*BY_OUTCOME, "box_plot", "heat_map") for result in (several, quantity)]
CASES += [(name, noise) for name in ("changes", "lasso_path", "overlap", "s_plot", "selection_frequency", "volcano")]
CASES += [(name, design) for name in OF_DESIGNS + OF_ANY]


@pytest.mark.parametrize(("name", "result"), CASES)
def test_each_figure_returns_its_axes_and_fits_its_canvas(name, result):
    with style.context(ms.plot.STYLE):
        figure = OwnFigure()
        ax = figure.add_subplot()
        assert getattr(ms.plot, name)(result(), ax=ax) is ax
        figure.draw_without_rendering()
        box = ax.get_tightbbox()  # under other settings, matplotlib would choose other ticks
    assert figure.bbox.padded(1).contains(*box.min)
    assert figure.bbox.padded(1).contains(*box.max)
    written = [text for text in (*ax.texts, ax.title, ax.xaxis.label) if text.get_text()]
    boxes = [part.get_window_extent() for part in (*written, ax.get_legend()) if part]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_users_figure_keeps_its_size_and_no_axes_make_a_pyplot_figure():
    figure = Figure(figsize=(9, 2))
    ms.plot.y_coding(design(), ax=figure.add_subplot())
    assert figure.get_size_inches().tolist() == [9, 2]
    ax = ms.plot.q2(noise())
    assert pyplot.gcf() is ax.figure
    pyplot.close(ax.figure)


def test_the_volcano_shows_the_battery_and_effect_sizes_where_the_scale_is_unknown():
    table, ax = comparison().univariate, draw("volcano", comparison())
    assert_shows(ax, table["log2_fold_change"], -np.log10(table["p"]))
    assert sum(len(each.get_offsets()) for each in ax.collections[1:]) == (table["q"] < 0.05).sum() > 0
    assert (ax.collections[2].get_offsets()[:, 0] > 0).all()
    assert ax.get_legend().get_texts()[2].get_text().replace("\\", "") == f"Higher in {CASE}"
    table, ax = noise().univariate, draw("volcano", noise())
    assert_shows(ax, table["effect_size"], -np.log10(table["p"]))
    assert ax.get_xlabel() == "Effect size, b over a"


def test_the_score_plot_shows_held_out_scores_with_q2_and_p():
    result, ax = comparison(), draw("opls_scores", comparison())
    for points, level in zip(ax.collections, (REFERENCE, CASE), strict=True):
        held_out = result.validation["opls_uv"].predictions["predicted"][result.groups.labels == level]
        np.testing.assert_array_equal(points.get_offsets()[:, 1], held_out)
    assert ax.get_title().endswith(f"Q² = {result.summary.loc['opls_uv', 'q2']:.2f}, p = 0.05")


def test_the_pca_has_the_qcs_and_hotellings_ellipse():
    pca, ax = comparison().pca, draw("pca", comparison())
    assert_shows(ax, pca.scores["pc1"], pca.scores["pc2"])
    assert len(ax.collections[-1].get_offsets()) == (comparison().study.roles == "qc").sum()
    (ellipse,) = (patch for patch in ax.patches if isinstance(patch, Ellipse) and not patch.get_fill())
    assert (ellipse.width / 2, ellipse.height / 2) == pca.ellipse


def test_the_figures_of_selection():
    result = comparison()
    s_plot = result.models["opls_pareto"].s_plot_
    assert_shows(draw("s_plot", result), s_plot["covariance"], s_plot["correlation"])
    bars = [bar.get_width() for bar in draw("selection_frequency", result, n_features=3).patches]
    assert bars == sorted(result.markers["lasso_frequency"], reverse=True)[:3]
    coefficients = result.models["lasso"].standardised_coef_
    ends = [line.get_ydata()[-1] for line in draw("lasso_path", result).lines[:-1]]
    np.testing.assert_allclose(sorted(end for end in ends if end), sorted(coefficients[coefficients != 0]), atol=1e-4)
    counts = [int(text.get_text()) for text in draw("venn", result).texts[:7]]
    assert counts[-1] == result.selected[["opls_uv", "fdr_opls_uv", "lasso"]].all(axis=1).sum()
    assert sum(counts) == result.selected[["opls_uv", "fdr_opls_uv", "lasso"]].any(axis=1).sum()


def test_the_figures_of_validation():
    result, checked = comparison(), comparison().validation["lasso"]
    np.testing.assert_array_equal(
        draw("roc", result, "lasso").lines[0].get_ydata()[1:], checked.roc.curve["true_positive_rate"]
    )
    ax = draw("permutation_null", result, "lasso")
    assert ax.lines[0].get_xdata()[0] == checked.tested
    assert ax.patches[0].get_data().values.sum() == 19
    assert ax.patches[0].get_data().edges[0] == pytest.approx(checked.null.min())
    np.testing.assert_array_equal(draw("q2", result).lines[0].get_xdata(), result.summary["q2"])


def test_drift_shows_a_feature_before_and_after_on_one_axis():
    result, feature = comparison(), NAMES[0]
    order, prepared = result.study.samples["run_order"], result.prepared
    before, after = (draw("drift", result, feature, corrected=corrected) for corrected in (False, True))
    assert_shows(before, order, result.study.intensities[feature])
    assert_shows(after, order, pd.concat([prepared.study.intensities, prepared.qc]).loc[order.index, feature])
    assert before.get_ylim() == pytest.approx(after.get_ylim())
    np.testing.assert_array_equal(
        draw("qc_cv", result).lines[1].get_xdata(), np.sort(prepared.quality["qc_cv"].dropna())
    )


def test_batches_whose_run_order_starts_again_follow_each_other():
    study = comparison().study
    sheet = study.samples.assign(run_order=study.samples.groupby("batch").cumcount() + 1)
    ax = draw("drift", ms.inspect(ms.Study(study.intensities, sheet)), NAMES[0])
    assert_shows(ax, study.samples["run_order"], study.intensities[NAMES[0]])


def test_the_figures_of_a_design():
    result = design()
    given = result.summary.index[0]
    for ax, table in (
        (draw("confusion", result, "time"), 100 * result.confusion["time"]),
        (draw("confusion", result, "time", given), 100 * result.conditional_confusion["time", given]),
        (draw("y_coding", result), result.y_coding),
    ):
        np.testing.assert_array_equal(ax.collections[0].get_array(), table)
    assert [bar.get_width() for bar in draw("vip", result, "time").patches] == sorted(result.vip["time"])[::-1][:15]
    assert_shows(draw("asca_scores", result, "time"), *result.asca.scores_["time"].to_numpy().T)
    bars = draw("factor_null", result, "time").containers[0]
    assert sum(bar.get_height() * bar.get_center()[0] for bar in bars) == pytest.approx(result.null["time"].mean())
    means = result.values["=A1"].groupby([result.factors[given], result.factors["time"]], observed=True).mean()
    courses = [each.lines[0].get_ydata() for each in draw("interaction", result, feature="=A1").containers]
    np.testing.assert_allclose(np.concatenate(courses).astype(float), means)
    medians = result.values["=A1"].groupby([result.factors[given], result.factors["time"]], observed=True).median()
    lines = draw("box_plot", result, "=A1", "time").collections[1].get_segments()
    np.testing.assert_allclose([line[0, 1] for line in lines], medians)


def test_a_method_without_a_model_and_mistaken_arguments():
    assert noise().models["fdr_opls_uv"] is None
    assert "no OPLS model" in draw("s_plot", noise(), "fdr_opls_uv").texts[0].get_text()
    with pytest.raises(ms.InputError, match=r'no method "nothing"\. It has "opls_pareto"'):
        draw("roc", noise(), "nothing")
    with pytest.raises(ms.InputError, match="DesignResult, not Comparison"):
        draw("y_coding", noise())


def test_six_panels_follow_the_settings_and_keep_their_size():
    settings = {"font.size": 6, "axes.prop_cycle": cycler(color=["#112233", "#445566", "#778899"])}
    with style.context([ms.plot.STYLE, settings]):
        figure = Figure(figsize=(183 / 25.4, 120 / 25.4))
        panels = dict(
            zip(("pca", "volcano", "box_plot", "roc", "changes", "heat_map"), figure.subplots(2, 3).flat, strict=True)
        )
        for name, ax in panels.items():
            getattr(ms.plot, name)(quantity() if name == "changes" else several(), ax=ax)
        figure.savefig(svg := StringIO(), format="svg")
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} == {6}
    assert min(min(ax.bbox.size) for ax in panels.values()) / figure.dpi * 25.4 > 30
    assert [to_hex(line.get_color()) for line in panels["roc"].lines[:3]] == ["#112233", "#445566", "#778899"]
    assert ">Citrate</text>" in svg.getvalue()


def test_a_study_is_drawn_with_whole_names_and_levels_in_numeric_order():
    name = "Testosterone 17-beta-D-glucuronide, sulfated at the third position"
    values = several().study.intensities.rename(columns={"M0": name})
    sheet = pd.DataFrame({"day": np.repeat(["day 14", "day 2", "day 7"], 8), "dose": [10, 2, 5] * 8}, values.index)
    study = ms.Study(values, sheet, intensity_scale="log2")
    ax = draw("box_plot", study, name, "day")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["day 2", "day 7", "day 14"]
    medians = values[name].groupby(sheet["day"]).median()[["day 2", "day 7", "day 14"]]
    np.testing.assert_allclose([line[0, 1] for line in ax.collections[1].get_segments()], medians)
    assert [text.get_text() for text in draw("pca", study, "dose").get_legend().get_texts()] == ["2", "5", "10"]
    rows = {"".join(label.get_text().split()) for label in draw("heat_map", study, n_features=3).get_yticklabels()}
    assert rows == {each.replace(" ", "") for each in values.std().nlargest(3).index} >= {name.replace(" ", "")}


def test_a_legend_holds_every_level_whatever_its_name_and_nothing_else():
    study = several().study
    study = study.with_samples(kind=pd.Series(np.repeat(["_a", "_nolegend", "b"], 8), study.samples.index))
    for name in ("pca", "heat_map"):
        legend = draw(name, study, "kind").get_legend()
        assert [text.get_text() for text in legend.get_texts()] == ["_a", "_nolegend", "b"]


def test_a_cell_whose_levels_are_alike_names_both():
    study = ms.datasets.simulate_design({"a": [0, 1], "b": [0, 1]}, n_features=6, n_markers=2)
    ax = draw("y_coding", ms.analyse_design(study, ["a"], ["b"], n_splits=2, n_permutations=0))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0 / 0", "0 / 1", "1 / 0", "1 / 1"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a / 0", "a / 1", "b"]


def test_a_feature_is_found_by_its_compound_name():
    result = several()
    for given, feature in {"Citrate": "M0", " citrate": "M0", "M0": "M0", "Alanine (M2)": "M2", "M7": "M7"}.items():
        drawn = draw("box_plot", result, given).collections[-1].get_offsets()[:, 1]
        np.testing.assert_array_equal(drawn, result.values[feature])
    stronger = result.univariate.loc[["M1", "M2"], "p"].idxmin()
    assert draw("box_plot", result, "Alanine").get_title().startswith(f"Alanine ({stronger})")
    with pytest.raises(ms.InputError, match=r'no feature "Citrat"\. Did you mean "Citrate"'):
        draw("box_plot", result, "Citrat")
    with pytest.raises(ms.InputError, match="was left out of this result"):
        draw("box_plot", comparison(), comparison().ledger["name"].iloc[0])


def test_boxes_are_matplotlibs():
    result, ax = several(), draw("box_plot", several(), "M5")
    expected = cbook.boxplot_stats([part for _, part in result.values["M5"].groupby(result.observed)])
    medians, whiskers = ([line[:, 1] for line in ax.collections[at].get_segments()] for at in (1, 2))
    np.testing.assert_allclose(np.array(medians)[:, 0], [box["med"] for box in expected])
    ends = [[box[one], box[other]] for one, other in (("whislo", "q1"), ("q3", "whishi")) for box in expected]
    np.testing.assert_allclose(whiskers, ends)


def test_the_heat_map_shows_standard_scores_by_group_and_puts_like_features_together():
    result, ax = several(), draw("heat_map", several(), n_features=12)
    shown, names = ax.images[0].get_array(), [label.get_text() for label in ax.get_yticklabels()]
    expected = zscore(result.values["M0"], ddof=1).reshape(3, 8)
    np.testing.assert_allclose(np.sort(shown[names.index("Citrate")].reshape(3, 8)), np.sort(expected))
    assert abs(names.index("Citrate") - names.index("Alanine (M2)")) == 1  # the two that rise with the dose


def test_the_overlap_plot_counts_each_feature_under_its_combination_of_methods():
    selected, ax = comparison().selected, draw("overlap", comparison(), n_sets=32)
    dots = (ax.collections[0].get_facecolors()[:, 0] < 0.5).reshape(-1, selected.shape[1])
    counts = {tuple(members): bar.get_height() for members, bar in zip(dots, ax.patches, strict=True)}
    assert counts == Counter(tuple(row) for row in selected.to_numpy() if row.any())


def test_several_groups_have_a_confusion_matrix_and_a_curve_each():
    result, checked = several(), several().validation["lasso"]
    ax = draw("confusion", result, "lasso")
    np.testing.assert_allclose(ax.collections[0].get_array(), 100 * checked.confusion / 8)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1", "2"]
    for line, each in zip(draw("roc", result, "lasso").lines[:-1], checked.rocs.values(), strict=True):
        np.testing.assert_array_equal(line.get_ydata()[1:], each.curve["true_positive_rate"])
    named = [text.get_text() for text in draw("lasso_path", result).get_legend().get_texts()]
    assert {"Citrate (0)", "Citrate (2)"} & set(named)


def test_a_quantity_is_predicted_against_observed_and_its_slopes_have_intervals():
    result = quantity()
    assert_shows(draw("predicted", result), result.study.samples["level"], result.predictions["mine"])
    assert_shows(draw("box_plot", result, "Citrate"), result.study.samples["level"], result.values["M0"])
    top = result.univariate.nsmallest(3, "p").sort_values("slope", ascending=False)
    intervals = [line[:, 0] for line in draw("changes", result, n_features=3).collections[0].get_segments()]
    np.testing.assert_allclose(intervals, top[["slope_low", "slope_high"]])


def test_a_terms_figures_show_its_own_test_and_the_contrast_that_it_averages():
    study = ms.datasets.simulate_design({"a": list("xyz"), "b": list("uvwt")}, n_features=12, n_markers=3)
    fit = ms.fit_features(study, "a * b", moderate=False)
    for feature in fit.values:
        cells = fit.values[feature].groupby([fit.variables["a"], fit.variables["b"]], observed=True).mean().unstack()
        main, both = fit.effects("a").loc[feature], fit.effects("a:b").loc[feature]
        later, earlier = main["contrast"].split(" against ")
        assert main["estimate"] == pytest.approx((cells.loc[later] - cells.loc[earlier]).mean())
        assert abs(main["estimate"]) == pytest.approx(np.ptp(cells.mean(axis=1)))
        rows, columns = (pair.split(" against ") for pair in both["contrast"].split(", "))
        assert both["estimate"] == pytest.approx([1, -1] @ cells.loc[rows, columns].to_numpy() @ [1, -1])
    ax = draw("volcano", fit, "a")
    assert_shows(ax, fit.effects("a")["estimate"], -np.log10(fit.terms.loc["a", "p"]))
    assert ax.get_title().startswith(f"a: {fit.summary.loc['a', 'n_hits']} of 12")
