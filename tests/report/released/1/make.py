"""Write the records in this folder. Run it here, with commit 2d1f793 of metabostat installed."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import metabostat as ms

KEPT = {
    "comparison": ["univariate", "summary", "selected"],
    "design": ["summary", "vip"],
    "inspection": ["pca_before"],
}


def write_study() -> None:
    """A study on which today's defaults act: uneven batches, two samples an animal, and dilute cases."""
    rng = np.random.default_rng(0)
    case, animal = np.repeat([0, 1], 12), np.repeat(range(12), 2)
    batch = np.repeat(list("aaaabbaabbbb"), 2)
    logs = rng.normal(0, 0.3, (12, 12))[animal] + rng.normal(0, 0.1, (24, 12)) + rng.uniform(0, 3, 12)
    logs += np.outer(batch == "b", rng.normal(0, 0.3, 12)) + np.outer(case, [1.0, 1.0, *[-0.3] * 10])
    ids = pd.Index([f"s{number:02}" for number in range(24)], name="sample")
    peaks = pd.DataFrame(np.exp(logs).round(3), ids, [f"F{number:02}" for number in range(12)])
    peaks.to_csv("peaks.csv")
    (peaks / 2).to_csv("small.csv")  # no value is above 100, so that version did not take it for raw
    sheet = {"group": np.array(["control", "treated"])[case], "animal": [f"A{each}" for each in animal], "batch": batch}
    pd.DataFrame(sheet | {"time": np.tile(["early", "late"], 12)}, ids).to_csv("samples.csv")


def keep(name: str, result: object) -> None:
    """The record, without this machine's paths, and a few of the tables."""
    with TemporaryDirectory() as scratch:
        saved = ms.save(result, scratch)
        Path(name, "tables").mkdir(parents=True, exist_ok=True)
        record = (saved / "run.json").read_text().replace(json.dumps(str(Path.cwd()))[1:-1], "/study")
        Path(name, "run.json").write_text(record)
        for table in KEPT[name]:
            shutil.copy(saved / "tables" / f"{table}.csv", Path(name, "tables"))


if __name__ == "__main__":
    write_study()
    study = ms.read("peaks.csv", samples="samples.csv")
    quick = {"n_permutations": 9, "n_jobs": 1}
    keep("comparison", ms.compare_methods(study, "group", n_bootstraps=5, n_repeats=2, engine="native", **quick))
    keep("design", ms.analyse_design(study, ["group", "time"], n_splits=6, **quick))
    keep("inspection", ms.inspect(ms.read("small.csv", samples="samples.csv"), "group"))
