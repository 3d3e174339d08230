"""The settings of every preprocessing step, in one object."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

from metabostat.core.errors import InputError, check_choice, check_count
from metabostat.core.sheet import as_names

NORMALISATIONS = ("auto", None, "pqn", "total", "median")
TRANSFORMS = ("auto", None, "log", "glog")
IMPUTATIONS = ("auto", "half_minimum", "knn")


@dataclass(frozen=True)
class Recipe:
    """How a study is prepared, in the order that the steps run. None switches a filter off.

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
        min_blank_ratio: A feature's median in the samples must be at least this times its mean in the blanks.
        max_d_ratio: A feature's SD in the QCs must be at most this share of its SD in the samples.
        min_group_presence: The share of at least one group in which a feature must be present.
        normalisation: None, "pqn", "total" or "median". "auto" divides by nothing, but where the overall level
            follows the outcome, a hit must stand both with and without that level.
        transform: "auto" logs raw intensities and leaves others alone; also "log", "glog" or None.
        imputation: "half_minimum", "knn", or "auto": the first for two groups, the second for designs.
        n_neighbours: The k of kNN imputation.
        adjust_batch: Adjust for the study's batch column in every test, fold and shuffle.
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
    min_group_presence: float | None = 0.8
    normalisation: str | None = "auto"
    transform: str | None = "auto"
    imputation: str = "auto"
    n_neighbours: int = 5
    adjust_batch: bool = True

    def __post_init__(self) -> None:
        for name in ("exclude_samples", "exclude_features", "internal_standard"):
            object.__setattr__(self, name, tuple(map(str, as_names(getattr(self, name)))))
        check_choice("drift", self.drift, ("auto", True, False))
        check_choice("normalisation", self.normalisation, NORMALISATIONS)
        check_choice("transform", self.transform, TRANSFORMS)
        check_choice("imputation", self.imputation, IMPUTATIONS)
        check_count("n_neighbours", self.n_neighbours, 1)
        tops = {"min_qc_presence": 1, "min_group_presence": 1, "max_qc_cv": 2, "max_d_ratio": 2, "min_blank_ratio": 1e6}
        for name, top in tops.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= top):
                raise InputError(f"{name} must be None or a number from 0 to {top:g}; got {value!r}. Write 20% as 0.2.")

    @staticmethod
    def published() -> "Recipe":
        """The preparation of the two papers, and nothing else."""
        return Recipe(normalisation=None, transform=None, adjust_batch=False)

    @property
    def normaliser(self) -> str | None:
        """The normalisation that is applied to the values."""
        return None if self.normalisation == "auto" else self.normalisation

    @property
    def guards_overall_level(self) -> bool:
        """Whether hits must be told from a difference in the overall level, as dilution makes."""
        return self.normalisation == "auto"

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain data; `Recipe(**settings)` restores them."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    @staticmethod
    def for_workflow(recipe: "Recipe | None", transform: str | None, imputation: str) -> "Recipe":
        """The recipe that a workflow runs: its `transform` argument, if set, and its default imputation."""
        if recipe is not None and not isinstance(recipe, Recipe):
            raise InputError(f"recipe must be an ms.Recipe, not {type(recipe).__name__}.")
        recipe = recipe or Recipe()
        return replace(
            recipe,
            transform=recipe.transform if transform == "auto" else transform,
            imputation=imputation if recipe.imputation == "auto" else recipe.imputation,
        )
