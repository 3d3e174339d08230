"""Write the records in this folder. Run it here, with commit c71b855 of metabostat installed."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import metabostat as ms

LARGEST_KEPT = 8000  # bytes


def write_study() -> None:
    """Twenty animals seen twice, in two groups and two batches, with three markers."""
    rng = np.random.default_rng(0)
    case, animal = np.repeat([0, 1], 20), np.repeat(range(20), 2)
    logs = rng.normal(0, 0.3, (20, 10))[animal] + rng.normal(0, 0.2, (40, 10)) + rng.uniform(5, 9, 10)
    logs[:, :3] += np.outer(case, [1.0, 0.8, -0.8])
    ids = pd.Index([f"s{number:02}" for number in range(40)], name="sample")
    names = pd.Index([f"F{number}" for number in range(10)], name="feature")
    pd.DataFrame(np.exp(logs).round(1), ids, names).to_csv("peaks.csv")
    sheet = pd.DataFrame({"group": np.array(["control", "treated"])[case]}, ids)
    sheet["animal"], sheet["batch"] = [f"A{each}" for each in animal], np.tile(list("aabb"), 10)
    sheet["time"], sheet["age"] = np.tile(["early", "late"], 20), rng.uniform(20, 70, 20).round(1)[animal]
    sheet.to_csv("samples.csv")
    pd.DataFrame({"pathway": ["first"] * 5 + ["second"] * 5}, names).to_csv("features.csv")


def keep(name: str, result: object, **options: object) -> None:
    """The record, without this machine's paths, and its small tables."""
    with TemporaryDirectory() as scratch:
        saved = ms.save(result, scratch, **options)
        Path(name, "tables").mkdir(parents=True, exist_ok=True)
        record = (saved / "run.json").read_text().replace(json.dumps(str(Path.cwd()))[1:-1], "/study")
        Path(name, "run.json").write_text(record)
        for table in saved.glob("tables/*.csv"):
            if table.stat().st_size <= LARGEST_KEPT:
                shutil.copy(table, Path(name, "tables"))


if __name__ == "__main__":
    write_study()
    study = ms.read("peaks.csv", samples="samples.csv", features="features.csv")
    quick = {"subject": "animal", "n_permutations": 9, "n_jobs": 1}
    comparison = ms.compare_methods(study, "group", n_bootstraps=5, n_repeats=1, engine="native", **quick)
    keep("comparison", comparison)
    keep("quantity", ms.compare_methods(study, outcome="age", n_bootstraps=0, n_repeats=1, engine="native", **quick))
    codings = ms.compare_codings(
        study, ["group", "time"], codings=["structured", "cells"], subject="animal", n_splits=6
    )
    keep("design", ms.analyse_design(study, ["group", "time"], n_splits=6, **quick), codings=codings)
    keep("formula", ms.fit_features(study, "group * time + (1 | animal)"))
    keep("inspection", ms.inspect(study, "group"))
    keep("panel", ms.build_panel(study, "group", max_features=3, n_folds=4, n_repeats=1, **quick))
    keep("plan", ms.plan_study(study, "group", subject="animal"))
    keep("crosscheck", ms.crosscheck(study, formula="group + age"))
    keep("table", ms.univariate_tests(study, "group", subject="animal"))
    keep("enrichment", ms.enrich(comparison, "pathway"))
