"""Tune and fit a penalised regression on plain arrays: natively, or with R's penalized or glmnet.

Python standardises the features and supplies the folds and the grid, so every engine solves the same problem.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice
from metabostat.kernels import lasso
from metabostat.kernels.lasso import Family, Problem, StandardisedFeatures
from metabostat.kernels.lasso.problem import CoxProblem
from metabostat.r.convert import RValue

_TOO_FEW_TO_SEARCH = 5
"""With so few rows the folds' fits are nearly degenerate and the quick search errs, so every penalty is solved."""


@dataclass(frozen=True)
class LassoSettings:
    """The penalties (None to tune one), how to tune, the engine ("native" or "r"), and what is modelled."""

    penalty: float | None
    l2_penalty: float | None
    criterion: str
    engine: str
    stop_early: bool = True
    family: Family = Family.LOGISTIC
    native_search: bool = False
    """Whether R, as the engine, is given the penalties that the native search chose."""

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, ("cv", "aic", "optl1"))
        for name, value in (("penalty", self.penalty), ("l2_penalty", self.l2_penalty)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a number of at least 0, or None to tune it; got {value!r}.")
        if self.penalty == 0 and self.l2_penalty == 0:
            raise InputError("penalty and l2_penalty are both 0, and separable data then have no fit. Set one.")
        if self.l2_penalty is None and (self.penalty is None or self.criterion != "cv"):
            raise InputError('To tune l2_penalty, fix penalty (0 gives ridge regression) and keep criterion="cv".')
        if self.criterion == "optl1" and self.penalty is None and self.engine != "r":
            raise InputError('criterion="optl1" is R\'s own search. Use engine="r", or criterion="cv".')

    @property
    def needs_folds(self) -> bool:
        return None in (self.penalty, self.l2_penalty) and self.criterion != "aic"

    @property
    def search_engine(self) -> str:
        return "native" if self.native_search else self.engine

    def features(self, X: Array, weights: Array | None = None) -> StandardisedFeatures:
        """X standardised for these settings. Without a ridge, identical features must be fitted as one."""
        return StandardisedFeatures.of(X, weights, merge_twins=self.l2_penalty == 0)


@dataclass(frozen=True)
class LassoFit:
    """A fit in the units of X and y.

    For several classes `coef` is features × classes, and there is an intercept for each class. `scores` are what
    tuning maximised down `grid`, if it computed them exactly.
    """

    problem: Problem
    penalty: float
    l2_penalty: float
    intercept: float | Array
    coef: Array
    grid: Array
    scores: Array | None
    r_object: object = None

    @property
    def selected(self) -> Array:
        """Which features have a coefficient that is not zero."""
        return self.coef.reshape(len(self.coef), -1).any(axis=1)

    def predictor(self, X: Array) -> Array:
        """The linear predictor: rows × responses."""
        return (X @ self.coef + self.intercept).reshape(len(X), len(self.problem.responses))

    def expected(self, X: Array) -> Array:
        """The predicted quantity, or probabilities (of the second class, if there are two): rows × responses."""
        return self.problem.family.mean(self.predictor(X).T).T


def fit_lasso(
    X: Array, y: Array, settings: LassoSettings, folds: Array | None, weights: Array | None = None
) -> LassoFit:
    """Fit X to a quantity, class codes, a 0/1 column per class, or times. `weights` are whole numbers of copies."""
    if weights is not None and settings.engine == "r":
        rows = np.repeat(np.arange(len(y)), weights)
        X, y, folds, weights = X[rows], y[rows], None if folds is None else folds[rows], None
    return fit_standardised(settings.features(X, weights), y, settings, folds)


def fit_standardised(
    features: StandardisedFeatures, y: Array, settings: LassoSettings, folds: Array | None
) -> LassoFit:
    """`fit_lasso` on `settings.features(X)`, which many responses can share."""
    problem = Problem.of(features, y, settings.family)
    penalty, ridge, grid, scores, guess = settings.penalty, settings.l2_penalty, np.empty(0), None, None
    unit, in_r = problem.y_scale, _runs_in_r(problem, settings.search_engine)
    if ridge is None:
        assert penalty is not None and folds is not None
        grid = problem.weights.sum() * np.geomspace(1e3, 1e-3, 19) * max(1, problem.Z.shape[1] / len(y))
        fixed = np.array([penalty / unit])
        scores = np.concatenate([_cv_loglik(problem, fixed, folds, float(each), in_r=in_r) for each in grid])
        ridge = grid[lasso.best(scores)]
    elif penalty is None:
        chosen, scores, guess = _tune(problem, folds, float(ridge), settings)
        penalty, grid = chosen * unit, problem.grid() * unit
    if _runs_in_r(problem, settings.engine):
        solution, r_object = _solve_in_r(problem, float(penalty / unit), float(ridge))
    else:
        solution, r_object = lasso.solve(problem, float(penalty / unit), float(ridge), guess), None
    intercept, coef = problem.in_units_of_x(solution)
    if settings.family is Family.MULTINOMIAL:
        return LassoFit(problem, float(penalty), float(ridge), intercept, coef.T, grid, scores, r_object)
    return LassoFit(problem, float(penalty), float(ridge), float(intercept[0]), coef[0], grid, scores, r_object)


def _tune(
    problem: Problem, folds: Array | None, ridge: float, settings: LassoSettings
) -> tuple[float, Array | None, Array | None]:
    """The best penalty, for y as the problem has it; any exact scores; and any guess at the solution."""
    grid, stop_early, in_r = problem.grid(), bool(settings.stop_early), _runs_in_r(problem, settings.search_engine)
    if settings.criterion == "aic":
        if in_r:
            path = np.column_stack(list(_penalized(problem, "path", grid, ridge).values()))[:, None]
        else:
            path = lasso.path(problem, grid, ridge)
        scores = lasso.aic_scores(problem, path)
        return grid[lasso.best(scores)], scores, None
    assert folds is not None
    if settings.criterion == "optl1" and problem.Z.size:
        return _penalized(problem, "opt_l1", folds, grid[-1], grid[0], ridge).item(), None, None
    if settings.search_engine == "native" and len(folds) > _TOO_FEW_TO_SEARCH:
        found = lasso.best_by_cv(problem, grid, folds, ridge, stop_early=stop_early)
        return grid[found.step], None, found.coef.mean(axis=0)
    scores = _cv_loglik(problem, grid, folds, ridge, in_r=in_r, stop_early=stop_early)
    return grid[lasso.best(scores)], scores, None


def _runs_in_r(problem: Problem, engine: str) -> bool:
    """R is not asked where no feature, or no response, varies."""
    return engine == "r" and bool(problem.Z.size and problem.responses.any())


def _penalized(problem: Problem, function: str, *arguments: object) -> RValue:
    """A function of r_scripts/penalized.R, which checks each solution against the optimality conditions."""
    y = problem.times if isinstance(problem, CoxProblem) else problem.responses[0]
    return r.run_script("penalized.R", function, problem.Z, y.astype(float), *arguments)


def _cv_loglik(
    problem: Problem, grid: Array, folds: Array, ridge: float, *, in_r: bool, stop_early: bool = False
) -> Array:
    if not in_r:
        return lasso.cv_loglik(problem, grid, folds, ridge, stop_early=stop_early)
    if problem.family is Family.LOGISTIC and any(
        not np.ptp(problem.responses[0, folds != each]) for each in set(folds)
    ):
        raise InputError(
            'A tuning fold holds all of one class, which R cannot fit. Add samples, or use engine="native".'
        )
    if problem.family is not Family.MULTINOMIAL:
        return _penalized(problem, "cv_loglik", grid, folds, ridge, stop_early, problem.family.name.lower())
    scores = r.run_script("multinomial.R", "multinomial_cv_loglik", problem.Z, problem.responses.T, grid, folds, ridge)
    return lasso.until_past_best(scores, problem.family) if stop_early else scores


def _solve_in_r(problem: Problem, penalty: float, ridge: float) -> tuple[Array, object]:
    """The solution, as `lasso.solve` gives it, and R's own object."""
    if problem.family is Family.MULTINOMIAL:
        by_glmnet = r.run_script("multinomial.R", "multinomial_fit", problem.Z, problem.responses.T, penalty, ridge)
        return np.asarray(by_glmnet["solution"]), by_glmnet["r_object"]
    found = _penalized(problem, "fit", penalty, ridge, problem.family.name.lower())
    return np.append(found["intercept"], found["coef"])[None], found["r_object"]
