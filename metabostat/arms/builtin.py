"""The register of arms: the built-in ones by name, and the class of arm that suits each estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from metabostat import r
from metabostat.arms.base import Arm, ArmSettings, Builder, Preselection
from metabostat.arms.blend import blend_arm
from metabostat.arms.elastic_net import elastic_net_arm
from metabostat.arms.lasso import LassoArm, lasso_arm
from metabostat.arms.pls import MODEL_NAMES, PLSArm, pls_arm
from metabostat.arms.random_forest import random_forest_arm
from metabostat.arms.ridge import ridge_arm
from metabostat.arms.sparse_plsda import sparse_plsda_arm
from metabostat.arms.stability import stability_arm
from metabostat.arms.svm import svm_arm
from metabostat.arms.vip_q import vip_q_arm
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import Outcome
from metabostat.models.lasso.estimators import LassoCox, LassoLinear, LassoLogistic, LassoMultinomial

Arms = str | Sequence[str] | Mapping[str, object]
"""Names of built-in arms, or {name: a built-in arm's name, an estimator or an `Arm`}."""


@dataclass(frozen=True)
class RArm(Arm):
    """An `r.Classifier` or `r.Regressor`."""

    def describe(self, model: BaseEstimator | None) -> str:
        own = f'The method "{self.title}" was fitted in R {r.versions()["R"]}, by {self.estimator.describe_fit()}.'
        return self.sentence or own


_LATENT: dict[str, Builder] = {
    "opls_pareto": partial(pls_arm, scaling="pareto"),
    "opls_uv": partial(pls_arm, scaling="uv"),
    "fdr_opls_pareto": partial(pls_arm, scaling="pareto", after_fdr=True),
    "fdr_opls_uv": partial(pls_arm, scaling="uv", after_fdr=True),
}
_FOR_SEVERAL_GROUPS = {name.replace("opls", "pls"): build for name, build in _LATENT.items()}
BUILT_IN: dict[str, Builder] = {
    **_LATENT,
    **_FOR_SEVERAL_GROUPS,
    "lasso": lasso_arm,
    "ridge": ridge_arm,
    "elastic_net": elastic_net_arm,
    "blend": blend_arm,
    "random_forest": random_forest_arm,
    "svm": svm_arm,
    "vip_q": vip_q_arm,
    "stability": stability_arm,
    "sparse_plsda": sparse_plsda_arm,
}
ARM_CLASSES: dict[type, type[Arm]] = {
    **dict.fromkeys(MODEL_NAMES, PLSArm),
    **dict.fromkeys((LassoLogistic, LassoLinear, LassoMultinomial, LassoCox), LassoArm),
    **dict.fromkeys((r.Classifier, r.Regressor), RArm),
}
"""By exact type, since a user's subclass may fit in another way."""


def arm_for(estimator: BaseEstimator) -> Arm:
    """An estimator as an arm, with its fast path and its columns if it has any."""
    return ARM_CLASSES.get(type(estimator), Arm)(estimator)


def by_name(arms: Arms | None) -> dict[str, object]:
    """What the user gave for each arm."""
    if isinstance(arms, Mapping):
        return dict(arms)
    names = [arms] if isinstance(arms, str) else arms or []
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(f"Arms are a list of names, or {{name: estimator}}; got {arms!r}.")
    return dict(zip(names, names, strict=True))


def arms_as_text(arms: Arms | None) -> dict[str, str]:
    """Each arm's built-in name, or the repr of the user's estimator."""
    return {name: str(given) for name, given in by_name(arms).items()}


def build_arms(arms: Arms | None, extra_arms: Arms | None, settings: ArmSettings) -> dict[str, Arm]:
    """The arms of a comparison: `arms` or else the outcome's own, and then the extra ones."""
    given, extra = by_name(settings.outcome.default_arms if arms is None else arms), by_name(extra_arms)
    if taken := [name for name in extra if name in given]:
        raise InputError(f"There is already an arm called {listed(taken)}. Give yours another name.")
    if not given | extra:
        raise InputError(f"arms is empty. Name some of {listed(BUILT_IN, 30)}, or leave it out.")
    built = {name: _build(name, each, settings) for name, each in (given | extra).items()}
    for name, arm in built.items():
        _check_suits(name, arm.estimator, settings.outcome)
    return built


def _build(name: object, given: object, settings: ArmSettings) -> Arm:
    arm = given if isinstance(given, Arm) else Arm(given)
    if not isinstance(arm.preselection, Preselection):
        raise InputError(f'The arm "{name}" needs a Preselection, such as FDRHits(); got {arm.preselection!r}.')
    estimator = arm.estimator
    if isinstance(name, str) and isinstance(estimator, str) and estimator in BUILT_IN:
        built = BUILT_IN[estimator](settings)
        if name != estimator:  # a variant beside the built-in arm, which does not vote for it
            built = replace(built, title=name, family="")
        if arm.preselection != Preselection():
            built = replace(built, preselection=arm.preselection, family="")
            if built.sentence:
                built = replace(built, sentence=f"{built.sentence} It was given {arm.preselection.describe()}.")
        given_fields = {field: getattr(arm, field) for field in ("recipe", "title", "sentence", "family")}
        return replace(built, **{field: value for field, value in given_fields.items() if value})
    can_predict = all(hasattr(estimator, method) for method in ("fit", "predict", "get_params"))
    if not isinstance(name, str) or not can_predict or isinstance(estimator, type):
        raise InputError(
            f"arms and extra_arms take {listed(BUILT_IN, 30)}, or {{name: estimator}} for an estimator that can "
            f"predict; got {estimator!r}."
        )
    titled = replace(arm, title=arm.title or name)
    return ARM_CLASSES.get(type(estimator), Arm)(**vars(titled)) if type(arm) is Arm else titled


def _check_suits(name: str, estimator: BaseEstimator, outcome: Outcome) -> None:
    if outcome.classes is None and is_classifier(estimator):
        raise InputError(f'The arm "{name}" is a classifier, and the outcome is {outcome.kind}. Give a regressor.')
    if outcome.n_responses > 1 and is_regressor(estimator):
        raise InputError(f'The arm "{name}" is a regressor, and the outcome is {outcome.kind}. Give a classifier.')
