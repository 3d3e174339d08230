"""Held-out AUC and size of `build_panel`, glmnet and a t-test's ten best, on real studies. It writes docs/panels.md.

    python -m benchmarks.panels FOLDER

FOLDER holds the public studies, as data/NAME/{intensities,samples}.csv and the two exports under formats/.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import ttest_ind
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metabostat as ms
from benchmarks.pages import markdown_table, write_into_manual
from metabostat.design.splits import generator, stratified_folds

N_FOLDS, N_REPEATS = 5, 2


def questions(folder):
    """Each study, with its two groups in the column "y"."""

    def tidy(name):
        return ms.read(folder / "data" / name / "intensities.csv", samples=folder / "data" / name / "samples.csv")

    def asked(study, column, case, reference):
        study.samples["y"] = study.samples[column].map({case: 1, reference: 0})
        return study

    yield "sacurine: sex", asked(tidy("sacurine"), "gender", "M", "F")
    yield "diaplasma: type of diabetes", asked(tidy("diaplasma"), "type", "T2", "T1")
    cachexia = ms.read(folder / "formats" / "metaboanalyst" / "human_cachexia.csv")
    yield "cachexia", asked(cachexia, "Muscle loss", "cachexic", "control")
    lung = ms.read(folder / "formats" / "workbook" / "ST000369.xlsx")
    yield "ST000369: lung cancer", asked(lung, "Class", 1, 0)
    yield "ST000017: feeding", asked(tidy("st000017-rat"), "feeding", "Ad lib", "Calorie restricted")
    rye = tidy("freelive-rye")
    rye.samples["y"] = (rye.samples["rye"] > rye.samples["rye"].median()).astype(int)
    yield "freelive-rye: high intake", rye
    yield "nutrimouse: genotype", asked(tidy("nutrimouse"), "genotype", "ppar", "wt")


def in_one_fold(study, train, test, units, glmnet, rng):
    """Each method's (AUC, size). The peers get the panel's own preparation of the training rows."""
    panel = ms.build_panel(study.subset(train), "y", n_permutations=0, n_jobs=1)
    pipeline = ms.preprocess.Pipeline.fit(panel.prepared, train, panel.values.columns)
    X, new = (pipeline.transform(study.subset(ids)).to_numpy() for ids in (train, test))
    y, truth = (study.samples.loc[ids, "y"].to_numpy(dtype=int) for ids in (train, test))
    lasso = glmnet(X, y, stratified_folds(units, y, 10, rng) + 1, new)
    best = np.argsort(ttest_ind(X[y == 0], X[y == 1]).pvalue)[:10]
    ten = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:, best], y)
    scores = (
        panel.predict(study.subset(test), align=False)["score"],
        lasso["score"],
        ten.decision_function(new[:, best]),
    )
    return [
        (roc_auc_score(truth, np.ravel(score)), size)
        for score, size in zip(scores, (len(panel.features), lasso["size"], 10), strict=True)
    ]


def measure(study, glmnet):
    """Methods × (AUC, size), averaged over folds that keep subjects together."""
    whole = ms.build_panel(study, "y", max_features=1, n_folds=3, n_repeats=1, n_permutations=0)
    ids, units, y, found = whole.design.ids, whole.design.units, whole.groups.codes.to_numpy(), []
    for repeat in range(N_REPEATS):
        rng = generator(0, "benchmark", repeat)
        folds = stratified_folds(units, y, N_FOLDS, rng)
        for out in (folds == fold for fold in range(N_FOLDS)):
            found.append(in_one_fold(study, ids[~out], ids[out], units[~out], glmnet, rng))
    return f"{len(ids)} × {whole.values.shape[1]}", np.mean(found, axis=0)


def cells(results):
    return [f"{auc:.3f} ({size:.1f})" for auc, size in results]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.panels")
    parser.add_argument("folder", type=Path)
    peer = ms.r.source(Path(__file__).with_suffix(".R")).glmnet_1se
    rows, results = [], []
    for name, question in questions(parser.parse_args().folder):
        shape, result = measure(question, peer)
        rows.append([name, shape, *cells(result)])
        results.append(result)
        print(*rows[-1], sep=" | ", flush=True)
    rows.append(["Mean", "", *cells(np.mean(results, axis=0))])
    print(*rows[-1], sep=" | ")
    header = ["Study", "Samples × features", "`build_panel`", "glmnet, `lambda.1se`", "Ten best by t-test"]
    write_into_manual("panel-benchmark", markdown_table(header, rows))
