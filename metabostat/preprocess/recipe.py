"""The settings of every preprocessing step, in one object."""

from collections.abc import Sequence
from dataclasses import InitVar, asdict, dataclass, fields, replace
from numbers import Real
from typing import Any, Self

from metabostat.core.errors import InputError, check_choice, check_count
from metabostat.core.sheet import as_names
from metabostat.core.study import Study

NORMALISATIONS = ("auto", None, "pqn", "total", "median")
TRANSFORMS = ("auto", None, "log", "glog", "clr")
IMPUTATIONS = ("auto", "half_minimum", "knn")
BATCH_CORRECTIONS = (None, "center", "combat")
QC_SETTINGS = (
    *("min_qc_presence", "drift", "keep_wild_qcs", "max_qc_cv"),
    *("keep_failed_injections", "keep_below_pool", "split_qc_materials"),
)
"""The settings that can only act on a table as measured."""


class _RemembersNamed:
    """Keeps which settings were named. On a prepared study, even one at its default overrules the earlier recipe.

    It is a base class, so that `help(Recipe)` shows the fields and not these arguments.
    """

    def __new__(cls, *_: object, **settings: object) -> Self:
        recipe = super().__new__(cls)
        object.__setattr__(recipe, "_named", settings.get("_named", frozenset(settings)))
        return recipe


@dataclass(frozen=True)
class Recipe(_RemembersNamed):
    """How a study is prepared. None switches a filter off.

    Attributes:
        exclude_samples: Injections to leave out, by ID.
        exclude_features: Features to leave out, by name.
        internal_standard: Features that each injection is divided by (by their geometric mean, if several).
        min_qc_presence: The share of QCs in which a feature must be present.
        drift: "auto" corrects drift and aligns batches as far as the sheet allows. True insists on drift
            correction, and False does neither.
        keep_wild_qcs: Let a QC injection that is flagged as wild shape the drift curves and the CVs.
        max_qc_cv: A feature's CV on held-out QCs must be under this (0.2 is 20%).
        sample_factor: A sheet column, such as osmolality or weight, that each sample is divided by.
        min_blank_ratio: A feature's median in the samples must be at least this times its mean in the blanks,
            where a gap counts as 0.
        max_d_ratio: A feature's SD in the QCs must be at most this share of its SD in the samples.
        min_group_presence: "auto" asks for 3 to 10 values, by the size of the smallest group, and reads no labels. A
            share, such as the papers' 0.8, must be present in at least one group.
        normalisation: None, "pqn", "total" or "median". "auto" normalises where the samples evidently differ in
            dilution. Ratios, percentages and sizes are never normalised.
        transform: "auto" logs raw intensities and leaves others alone; also "log", "glog" or None. "clr" is the
            centred log-ratio of a composition, which takes the place of any normalisation.
        imputation: "half_minimum", "knn", or "auto": the first, but the second for designs, and censored regression
            where a comparison's samples differ in dilution.
        n_neighbours: The k of kNN imputation.
        adjust_batch: Adjust for the study's batch column in every test, fold and shuffle.
        batch_correction: "center" or "combat" takes batch effects out of the values, with no need for QCs. It is blind
            to labels, and learned on training rows.
        keep_failed_injections: Keep a sample whose whole signal is far below that of all the others.
        keep_below_pool: Spare from the QC filters a feature that only some samples have, and that pooling dilutes.
        split_qc_materials: Judge QCs with different labels, such as "QC low" and "QC high", apart.

    Examples:
        >>> import metabostat as ms
        >>> recipe = ms.Recipe(max_qc_cv=0.3, normalisation="pqn")
        >>> ms.prepare(ms.datasets.simulate_study(n_features=40), recipe).recipe.normalisation
        'pqn'
    """

    exclude_samples: Sequence[str] = ()
    exclude_features: Sequence[str] = ()
    internal_standard: Sequence[str] = ()
    min_qc_presence: float | None = 0.5
    drift: bool | str = "auto"
    keep_wild_qcs: bool = False
    max_qc_cv: float | None = 0.2
    sample_factor: str | None = None
    min_blank_ratio: float | None = None
    max_d_ratio: float | None = None
    min_group_presence: float | str | None = "auto"
    normalisation: str | None = "auto"
    transform: str | None = "auto"
    imputation: str = "auto"
    n_neighbours: int = 5
    adjust_batch: bool = True
    batch_correction: str | None = None
    keep_failed_injections: bool = False
    keep_below_pool: bool = True
    split_qc_materials: bool = True
    _named: InitVar[frozenset[str] | None] = None

    def __post_init__(self, _named: frozenset[str] | None) -> None:
        for name in ("exclude_samples", "exclude_features", "internal_standard"):
            object.__setattr__(self, name, tuple(map(str, as_names(getattr(self, name)))))
        check_choice("drift", self.drift, ("auto", True, False))
        check_choice("normalisation", self.normalisation, NORMALISATIONS)
        check_choice("transform", self.transform, TRANSFORMS)
        check_choice("imputation", self.imputation, IMPUTATIONS)
        check_choice("batch_correction", self.batch_correction, BATCH_CORRECTIONS)
        for name in ("adjust_batch", "keep_failed_injections", "keep_below_pool", "split_qc_materials"):
            check_choice(name, getattr(self, name), (True, False))
        check_count("n_neighbours", self.n_neighbours, 1)
        tops = {"min_qc_presence": 1, "min_group_presence": 1, "max_qc_cv": 2, "max_d_ratio": 2, "min_blank_ratio": 1e6}
        for name, top in tops.items():
            value = getattr(self, name)
            if name == "min_group_presence" and value == "auto":
                continue
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= top):
                raise InputError(f"{name} must be None or a number from 0 to {top:g}; got {value!r}. Write 20% as 0.2.")

    @staticmethod
    def published() -> "Recipe":
        """Return the preparation of the two papers: their three filters on presence and QC CV, and nothing else.

        Examples:
            >>> import metabostat as ms
            >>> ms.Recipe.published().transform is None
            True
        """
        return Recipe(
            drift=False,
            keep_wild_qcs=True,
            min_group_presence=0.8,
            normalisation=None,
            transform=None,
            adjust_batch=False,
            keep_failed_injections=True,
            keep_below_pool=False,
            split_qc_materials=False,
        )

    @property
    def normaliser(self) -> str | None:
        """The normalisation that was asked for by name. The centred log-ratio is one, followed by a logarithm."""
        if self.transform == "clr":
            return "clr"
        return None if self.normalisation == "auto" else self.normalisation

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain data; `Recipe(**settings)` restores them."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    @staticmethod
    def as_setting(recipe: "Recipe | None") -> dict[str, Any] | None:
        """A call's `recipe=` as a result records it."""
        return None if recipe is None else Recipe.for_workflow(recipe).to_dict()

    def after_processing(self) -> "Recipe":
        """The recipe for a table that has been through every step of this one."""
        return Recipe(
            min_group_presence=self.min_group_presence,
            normalisation="auto" if self.normalisation == "auto" else None,
            transform=None,
            imputation=self.imputation,
            n_neighbours=self.n_neighbours,
            adjust_batch=self.adjust_batch,
        )

    def _laid_over(self, earlier: "Recipe", finished: "Recipe | None") -> "Recipe":
        """`earlier`, with those of these settings that were given and that have not been applied already."""
        changed = {field.name for field in fields(self) if getattr(self, field.name) != field.default}
        given = {name: getattr(self, name) for name in changed | vars(self)["_named"]}
        new = {name: value for name, value in given.items() if finished is None or value != getattr(finished, name)}
        for name in ("exclude_samples", "exclude_features"):
            new[name] = tuple(dict.fromkeys((*getattr(earlier, name), *new.get(name, ()))))
        return replace(earlier, **new, _named=vars(self)["_named"])

    @staticmethod
    def for_workflow(
        recipe: "Recipe | None", transform: str | None = "auto", imputation: str = "auto", *, study: Study | None = None
    ) -> "Recipe":
        """The recipe that a workflow runs: with its `transform` argument, if set, and its default imputation.

        If `study` was prepared before, its own recipe takes the place of the defaults.
        """
        if recipe is not None and not isinstance(recipe, Recipe):
            raise InputError(f"recipe must be an ms.Recipe, not {type(recipe).__name__}.")
        recipe = recipe or Recipe()
        if isinstance(study, Study) and study.prepared is not None:
            recipe = recipe._laid_over(study.prepared.recipe, study.prepared.finished)
        return replace(
            recipe,
            transform=recipe.transform if transform == "auto" else transform,
            imputation=imputation if recipe.imputation == "auto" else recipe.imputation,
        )
