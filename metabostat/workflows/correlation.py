"""`correlate`: the features of one study against each other, or against those of another on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.core.decisions import correlation as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import InputError, check_choice, check_count, check_fdr, listed
from metabostat.core.result import Result, counted, short_number
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.design.nuisance import Nuisance
from metabostat.featurewise.correlation import METHODS, PartialCorrelation
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.pairs import CorrelatedStudy, holds_given_levels, linked_levels, pair_positions
from metabostat.featurewise.testing import both_readings
from metabostat.preprocess import Prepared, Recipe, prepare
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.level import is_composition
from metabostat.preprocess.preparation import by_block
from metabostat.resampling.shared_structure import SharedStructure, shared_structure
from metabostat.workflows.shared import ALPHA

_FEWEST_SUBJECTS = 4
_PAIRS_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Correlations(Result):
    """The correlations of all pairs of features.

    Attributes:
        table: A row per (feature, other): `r`, the degrees of freedom `df`, `p`, `q` over all pairs, `hit`, and
            `follows_overall_level` for a hit that does not hold given two studies' correlated overall levels. Within
            one study each pair is there once. A feature that is constant after adjustment has NaN.
        shared: The permutation test of the two studies as wholes; None for one study, or without shuffles.
        sides: The prepared `values` and the `ledger` of each study, under "study" and, if it was given, "other".
        design: The subjects, and what was adjusted for.
        headline: The answer, in sentences.
        decisions: What the defaults did to the data, each with the argument that undoes it.
        notes: What else was skipped or noticed.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str] = "correlate"
    table: pd.DataFrame
    shared: SharedStructure | None
    sides: dict[str, CorrelatedStudy]
    design: Design
    headline: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict

    @property
    def study(self) -> Study:
        """The first study, as it was given."""
        return self.sides["study"].study

    @property
    def other(self) -> Study | None:
        """The second, if there is one."""
        return self.sides["other"].study if "other" in self.sides else None

    @property
    def names(self) -> tuple[pd.Series, pd.Series]:
        """What a reader calls the features in each level of the table's index."""
        return self.sides["study"].names, self.sides.get("other", self.sides["study"]).names

    @property
    def hits(self) -> pd.DataFrame:
        """The pairs that pass the FDR, the smallest p first."""
        return self.strongest(int(self.table["hit"].sum()))

    def strongest(self, count: int) -> pd.DataFrame:
        """The rows of `table` with the smallest p, the largest |r| first among equals."""
        found = self.table.nsmallest(count, "p", keep="all").dropna(subset="p")
        return found.iloc[np.lexsort((-found["r"].abs(), found["p"]))[:count]]

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows of `table`, under the names that a reader knows."""
        levels = [names[rows.index.get_level_values(level)].to_numpy() for level, names in enumerate(self.names)]
        return rows.set_axis(pd.MultiIndex.from_arrays(levels, names=rows.index.names))

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        marks = ["follows_overall_level"] if self.table["follows_overall_level"].any() else []
        return {"The strongest pairs": self.named(self.strongest(_PAIRS_SHOWN))[["r", "p", "q", *marks]]}


def correlate(
    study: Study,
    other: Study | None = None,
    method: str = "spearman",
    covariates: str | Sequence[str] | None = (),
    subject: Subject = None,
    *,
    fdr: float = 0.05,
    recipe: Recipe | None = None,
    other_recipe: Recipe | None = None,
    n_permutations: int = 199,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Correlations:
    """Correlate the features of a study with each other, or with those of another study of the same samples.

    The correlations are partial ones, given the covariates and the batches of both studies. Their tests allow for
    repeats, and there is one false discovery rate over all pairs.

    Args:
        study: The study.
        other: A second block, such as bacteria or transcripts. Samples are matched by ID, and one sheet is enough.
        method: "spearman" or "pearson".
        covariates: Columns to adjust for.
        subject: The column that names subjects; None to look for evident repeats; False for none.
        fdr: The false discovery rate of a hit.
        recipe: The preparation of `study`. Left out, values with one total in every sample become centred log-ratios.
        other_recipe: That of `other`, likewise.
        n_permutations: Shuffles for the test of whether the two studies share any structure; 0 skips it.
        random_state: Their seed.
        n_jobs: Workers for a long job; left out, every core. It changes no result.

    Returns:
        A `Correlations`, which prints a summary. `save` writes its report and a network for Cytoscape.

    Raises:
        InputError: If the studies share too few samples, or have more than 25 million pairs.

    Examples:
        >>> import metabostat as ms
        >>> result = ms.correlate(ms.datasets.simulate_study(n_features=20), covariates="group")
        >>> list(result.table.index.names), list(result.table.columns)
        (['feature', 'other'], ['r', 'df', 'p', 'q', 'hit', 'follows_overall_level'])
    """
    check_choice("method", method, METHODS)
    check_fdr(fdr)
    check_count("n_permutations", n_permutations)
    if other is None and other_recipe is not None:
        raise InputError("other_recipe prepares a second study, and none was given. Give other=, or use recipe=.")
    given = {"study": (study, recipe, "recipe")}
    if other is not None:
        given["other"] = (other, other_recipe, "other_recipe")
    sides = _sides(given, subject, as_names(covariates))
    first, second = sides["study"], sides.get("other", sides["study"])
    design = first.analysis.design
    rows, columns = pair_positions(first.values.shape[1], None if other is None else second.values.shape[1])
    model = PartialCorrelation(design, method)
    _require_replicates(model)

    x = first.residuals(model, method)
    y = x if other is None else second.residuals(model, method)
    index = pd.MultiIndex([first.values.columns, second.values.columns], [rows, columns], names=["feature", "other"])
    table = pd.DataFrame(model.test(x, y, rows, columns), index)
    table["q"] = benjamini_hochberg(table["p"].to_numpy())
    table["hit"] = table["q"] < fdr
    table["follows_overall_level"] = False
    cautions = []
    if other is not None and (linked := linked_levels(first, second, model, method)).any():
        table["follows_overall_level"] = table["hit"] & ~holds_given_levels(table, first, second, linked, method, fdr)
        sentence = "The overall levels of the two tables correlate. This may be biology or the amount of sample"
        cautions.append(both_readings(sentence, table, "given the two levels"))
    shared = None
    if other is not None and n_permutations and table["p"].count():
        shared = shared_structure(model, x.values, y.values, n_permutations, random_state, n_jobs)

    constant = first.values.columns[~x.varies].union(second.values.columns[~y.varies])
    notes = by_block({name: side.prepared.notes for name, side in sides.items()})
    if len(constant):
        notes += (f"Constant after adjustment, and so without correlations: {listed(constant)}.",)
    settings: dict = {"method": method, "covariates": as_names(covariates), "subject": subject, "fdr": fdr}
    settings |= {"n_permutations": n_permutations, "random_state": random_state}
    settings |= {argument: None if own is None else own.to_dict() for _, own, argument in given.values()}
    decisions = (*by_block({name: side.decisions for name, side in sides.items()}), *design.decisions)
    headline = (*_headline(table, shared, design, fdr), *cautions)
    return Correlations(table, shared, sides, design, headline, decisions, notes, settings)


def _sides(
    given: dict[str, tuple[Study, Recipe | None, str]], subject: Subject, covariates: list[str]
) -> dict[str, CorrelatedStudy]:
    """Each study prepared on its own, for the samples that are left in all of them, with one design."""
    prepared, found = {}, {}
    for name, (study, recipe, argument) in given.items():
        prepared[name], found[name] = _prepare(study, recipe, argument)
    samples = [each.study.intensities.index for each in prepared.values()]
    ids = samples[0].intersection(samples[-1]).sort_values()
    if len(ids) < _FEWEST_SUBJECTS and len(samples) > 1:
        raise InputError(
            f"The studies have {counted(len(ids), 'sample ID')} in common, and {_FEWEST_SUBJECTS} are needed. One has "
            f"{listed(samples[0], 3)}, and the other {listed(samples[1], 3)}. Give a sample the same ID in both."
        )
    design, sides = _design(list(prepared.values()), ids, subject, covariates), {}
    for name, own in prepared.items():
        left_out = pd.Series("not in both studies", own.study.intensities.index.difference(ids), object)
        unmatched = [decide.unmatched_samples(len(left_out))] if len(left_out) else []
        analysis = Analysis(own, pd.DataFrame(index=ids), design, None, left_out)
        sides[name] = CorrelatedStudy(given[name][0], analysis, (*found[name], *unmatched))
    return sides


def _prepare(study: Study, recipe: Recipe | None, argument: str) -> tuple[Prepared, list[Decision]]:
    require_study(study)
    recipe = Recipe.for_workflow(recipe, "auto", "auto", study=study)
    is_open = recipe.transform == recipe.normalisation == "auto" and study.intensity_scale == "raw"
    if is_open and is_composition(study.observed[study.roles == "sample"]):
        return prepare(study, replace(recipe, transform="clr")), [decide.composition_found(argument)]
    return prepare(study, recipe), []


def _design(prepared: list[Prepared], ids: pd.Index, subject: Subject, covariates: list[str]) -> Design:
    """The design of the first study, with the further columns, the batches and the run order of any second."""
    no_outcome, (first, *others) = pd.DataFrame(index=ids), prepared
    if not others:
        return find_design(first.study, no_outcome, subject, covariates, adjust_batch=first.recipe.adjust_batch)
    second = others[0].study
    declared = as_names(subject) if isinstance(subject, str | list | tuple) else []
    technical = {*second.batches, second.run_order} - {*covariates, *declared}
    further = {
        name: column for name, column in second.samples.items() if name not in {*first.study.samples, *technical}
    }
    study = first.study.with_samples(**further)
    design = find_design(study, no_outcome, subject, covariates, adjust_batch=first.recipe.adjust_batch)
    if not others[0].recipe.adjust_batch:
        return design
    subjects = [name for name in declared if name in second.batches]
    own = find_design(second, no_outcome, subjects or False)
    nuisance = design.nuisance.joined(_told_apart(own.nuisance, design.nuisance))
    decisions = tuple(dict.fromkeys((*design.about_batches, *own.about_batches)))
    return replace(design, nuisance=nuisance, about_batches=decisions, technical={})


def _told_apart(nuisance: Nuisance, known: Nuisance) -> Nuisance:
    """With new names for the columns that `known` has with other values: each platform has a "batch" of its own."""
    clash = [name for name in nuisance.columns if name in known.columns]
    new = {name: f"{name} (other)" for name in clash if not nuisance.columns[name].equals(known.columns[name])}
    batches = tuple(new.get(name, name) for name in nuisance.batches)
    drift = {new.get(name, name): new.get(source, source) for name, source in nuisance.drift.items()}
    return Nuisance.of(nuisance.columns.rename(columns=new), batches, drift)


def _require_replicates(model: PartialCorrelation) -> None:
    design = model.design
    if (n_clusters := design.clusters.max() + 1) < _FEWEST_SUBJECTS:
        raise InputError(
            f"A correlation needs {_FEWEST_SUBJECTS} independent samples or subjects, and there are {n_clusters}. For "
            "the correlations within a few subjects, name their column in covariates=, with subject=False."
        )
    if model.residual_df < 2:
        raise InputError(
            f"Adjusting for {listed(design.nuisance.names)} leaves nothing of {len(design.ids)} samples to correlate. "
            "Name fewer covariates, or use Recipe(adjust_batch=False)."
        )


def _headline(table: pd.DataFrame, shared: SharedStructure | None, design: Design, fdr: float) -> tuple[str, ...]:
    n_hits, n_subjects = int(table["hit"].sum()), int(design.subjects.max()) + 1
    samples = f"{len(design.ids)} samples" + (f" of {n_subjects} subjects" if n_subjects < len(design.ids) else "")
    adjusted = f", given {listed(design.nuisance.names)}" if design.nuisance.names else ""
    found = f"{n_hits or 'None'} of {counted(int(table['p'].count()), 'pair')}"
    sentences = [f"{found} {'correlate' if n_hits > 1 else 'correlates'} at q < {fdr:g} in {samples}{adjusted}."]
    if shared is not None:
        figures = f"{shared.statistic:.2f} times that of chance (permutation p = {short_number(shared.p)})"
        if shared.p < ALPHA:
            sentences.append(f"The two blocks share structure: their mean squared correlation is {figures}.")
        else:
            sentences.append(f"Over all pairs together, the mean squared correlation is only {figures}.")
    return tuple(sentences)
