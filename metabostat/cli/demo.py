"""`metabostat demo`: the main workflows on simulated studies whose truth is known."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import metabostat as ms
from metabostat.cli.commands import COMPARE_RESAMPLING, ENGINE, N_SPLITS, OUT, RUN, Given, command, show_and_save
from metabostat.report.destination import check_destination

if TYPE_CHECKING:  # --help should not wait for these
    import pandas as pd

    from metabostat.core.result import Result

DEMO_OUT = replace(OUT, help="the folder for the reports", required=False, default="demo-results")
FOLDERS = (
    "two-groups",
    "design",
    "visits",
    "panel",
    "second-cohort",
    "pathways",
    "hazard-ratios",
    "pooled",
    "survival-panel",
    "correlations",
)
COX_FORMULA = "Surv(time, event) ~ feature + age + bmi + sex"


@command("[--out DIR] [options]", {"the run": (DEMO_OUT, ENGINE), "resampling": (*COMPARE_RESAMPLING, N_SPLITS, *RUN)})
def demo(given: Given) -> None:
    """Run the main analyses on simulated studies, and say how much of what was planted they found."""
    out = Path(given.pop("out", DEMO_OUT.default))
    folders = {name: check_destination(out / name) for name in FOLDERS}
    print("The data in this demo are simulated.")
    if given.get("engine", "auto") == "auto" and not ms.r.available("penalized"):
        print("R with penalized was not found, so the native engine is used. See: metabostat doctor")

    _two_groups(given, folders["two-groups"])
    _design(given, folders["design"])
    _visits(given, folders["visits"])
    _panel(given, folders["panel"], folders["second-cohort"])
    _pathways(given, folders["pathways"])
    _cohorts(folders["hazard-ratios"], folders["pooled"])
    _survival_panel(given, folders["survival-panel"])
    _correlations(given, folders["correlations"])
    print("\nOpen these in a browser:", *(folder / "report.html" for folder in folders.values()), sep="\n")


def _two_groups(given: Given, folder: Path) -> None:
    study = _simulated("simulate_study")
    print(f"\n1. Two groups, with {study.features['planted'].sum()} planted markers\n{study!r}\n")
    options = {name: value for name, value in given.items() if name != "n_splits"}
    result = ms.compare_methods(study, "group", "control", **options)
    show_and_save(result, folder)
    print("\nPlanted markers found")
    for method, chosen in result.selected.assign(consensus=result.markers["consensus"]).items():
        print(_found(method, chosen.index[chosen], study.features["planted"]))


def _design(given: Given, folder: Path) -> None:
    study = _simulated("simulate_design")
    print(f"\n2. A designed experiment: strain × dose × time\n{study!r}\n")
    options = _only(given, "n_splits", "n_permutations", "random_state", "n_jobs")
    result = ms.analyse_design(study, ["strain"], ["dose", "time"], **options)
    show_and_save(result, folder)
    print("\nPlanted markers found")
    carried = study.features["effect"]
    for factor, top in result.top_features.groupby("factor", sort=False)["feature"]:
        found, planted = (carried[top] == factor).sum(), (carried == factor).sum()
        print(f"{factor:16} {found:2} of {planted}, among the {len(top)} highest VIPs")
    for pair, table in result.interaction_features.items():
        if planted := (carried == pair).sum():
            found = (carried[table.index[:planted]] == pair).sum()
            print(f"{pair:16} {found:2} of {planted}, among the {planted} strongest interactions")


def _visits(given: Given, folder: Path) -> None:
    study, formula = _simulated("simulate_visits"), "group * time + (1 | subject)"
    print(f"\n3. A trial with four visits and drop-out: {formula}\n")
    fit = ms.fit_features(study, formula, **_only(given, "n_jobs"))
    _headline_and_save(fit, folder)
    hits = fit.terms.query("term == 'group:time' and hit").index.get_level_values("feature")
    print(f"\nPlanted markers found\n{_found('group:time', hits, study.features['is_marker'])}")


def _panel(given: Given, folder: Path, cohort_folder: Path) -> None:
    both = ms.datasets.simulate_study(100, 100, n_features=100, n_markers=5, shift=1.0)
    discovery, cohort = (both.subset(both.samples["batch"] == batch) for batch in ("B1", "B2"))
    print("\n4. A panel from one cohort, locked and then checked on a second\n")
    panel = ms.build_panel(discovery, "group", "control", **_only(given, "n_permutations", "random_state", "n_jobs"))
    _headline_and_save(panel, folder)
    print()
    _headline_and_save(panel.evaluate(cohort, "group", align="qc"), cohort_folder)
    print(f"\nPlanted markers found\n{_found('panel', panel.features, both.features['planted'])}")


def _pathways(given: Given, folder: Path) -> None:
    study = ms.datasets.simulate_ions()
    print('\n5. From ions to compounds and pathways; only "pathway 1" was changed\n')
    grouped, true = ms.group_features(study)["compound"].nunique(), study.features["true_group"].nunique()
    print(f"The {len(study.features)} features were grouped into {grouped} compounds; there are truly {true}.")
    study.samples["group"] = study.samples["group"].astype("category").cat.reorder_categories(["control", "case"])
    fit = ms.fit_features(study, "group", **_only(given, "n_jobs"))
    _headline_and_save(ms.enrich(fit, "pathway", term="group", **_only(given, "random_state")), folder)


def _cohorts(folder: Path, pooled_folder: Path) -> None:
    first = _simulated("simulate_cohort")
    planted = first.features["is_marker"]
    print(f"\n6. Hazard ratios in a cohort of {len(first.samples)}: {COX_FORMULA}\n")
    fits = {"first": ms.fit_features(first, COX_FORMULA)}
    _headline_and_save(fits["first"], folder)
    hits = fits["first"].hits.index.get_level_values("feature")
    print(f"\nPlanted markers found\n{_found('one cohort', hits, planted)}")

    print("\n7. That cohort pooled with two smaller ones, by HMDB ID\n")
    for seed, name in enumerate(["second", "third"], start=1):
        fits[name] = ms.fit_features(ms.datasets.simulate_cohort(500, random_state=seed), COX_FORMULA)
    pooled = ms.meta_analyse(fits, match="HMDB")
    _headline_and_save(pooled, pooled_folder)
    hits = pooled.hits.index
    print(f"\nPlanted markers found\n{_found('pooled', hits, planted.set_axis(first.features['HMDB']))}")
    print("A feature that is correlated with a marker has a weak association too, which pooling can detect.")


def _survival_panel(given: Given, folder: Path) -> None:
    study = _simulated("simulate_cohort")
    print("\n8. A score for the five-year risk, and what it adds to age and BMI\n")
    options: Given = {"n_permutations": 99, "n_repeats": 2}
    options |= _only(given, "n_permutations", "random_state", "n_jobs")
    panel = ms.build_panel(study, outcome=ms.Survival("time", "event"), clinical=["age", "bmi"], horizon=5, **options)
    _headline_and_save(panel, folder)
    print(f"\nPlanted markers found\n{_found('survival panel', panel.features, study.features['is_marker'])}")


def _correlations(given: Given, folder: Path) -> None:
    study = _simulated("simulate_cohort")
    print("\n9. Which features go together, given age and BMI\n")
    result = ms.correlate(study, covariates=["age", "bmi"], **_only(given, "n_jobs"))
    _headline_and_save(result, folder)
    pairs, pathway = result.table.index.to_frame(), study.features["pathway"]
    planted = pairs["feature"].map(pathway) == pairs["other"].map(pathway)
    print(f"\nPlanted pairs found\n{_found('same pathway', result.hits.index, planted, 'pairs')}")


def _simulated(simulator: str) -> "ms.Study":
    from metabostat.report.repeating import simulated  # loads the numerical libraries

    return simulated(simulator)


def _only(given: Given, *names: str) -> Given:
    return {name: given[name] for name in names if name in given}


def _headline_and_save(result: "Result", folder: Path) -> None:
    print(*result.headline, sep="\n")
    ms.save(result, folder)


def _found(title: str, chosen: "pd.Index", planted: "pd.Series", things: str = "features") -> str:
    is_planted = planted[chosen]
    return f"{title:16} {is_planted.sum():2} of {planted.sum()}, with {(~is_planted).sum()} other {things}"
