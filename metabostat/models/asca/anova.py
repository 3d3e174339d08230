"""Each feature's own ANOVA for one term, on the values that were observed."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import rel_entr

from metabostat.core.arrays import Array
from metabostat.kernels.observed_fit import fit_observed
from metabostat.models.asca.spreads import MIN_FEATURES, p_at_own_spread
from metabostat.models.asca.strata import Stratum
from metabostat.models.structured.coding import indicators

_PRIOR_DF = 0.25
_ROUNDS = 4


@dataclass(frozen=True)
class Anova:
    """Mean squares and degrees of freedom per feature, which are zero where it has no test.

    Attributes:
        unexplained: The stratum's rows × features: what the other terms leave, with zeros at the gaps.
        of_visits: See `Stratum.visit_variances`.
    """

    effect: Array
    residual: Array
    df: Array
    df_residual: Array
    unexplained: Array
    of_visits: Array

    @staticmethod
    def of(X: Array, stratum: Stratum) -> "Anova":
        """From a table of visits. Gaps are skipped: values imputed from a sample's own cell would pass for effects."""
        rows, reduced = stratum.rows_of(X), stratum.reduced
        start, stop = reduced.shape[1], reduced.shape[1] + stratum.own.shape[1]
        fit = fit_observed(rows, np.hstack([reduced, stratum.own, stratum.rest]), stratum.blocks, start)
        df, df_residual = fit.estimable[start:stop].sum(axis=0), fit.n_free - fit.estimable.sum(axis=0)
        left = np.einsum("ij,ij->j", fit.residuals, fit.residuals)
        is_rounding = left <= 1e-20 * np.nansum(rows**2, axis=0)
        usable = (df > 0) & (df_residual > 0) & ~is_rounding
        effect = fit.explained[start:stop].sum(axis=0) / np.maximum(df, 1)
        residual = np.maximum(left - fit.explained[start:].sum(axis=0), 0) / np.maximum(df_residual, 1)
        unexplained = (fit.residuals - stratum.rest @ (stratum.rest.T @ fit.residuals)) * ~np.isnan(rows)
        parts = (effect, residual, df, df_residual, unexplained, stratum.visit_variances(X))
        return Anova(*(values * usable for values in parts))

    @property
    def f(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.effect / self.residual

    @property
    def p(self) -> Array:
        """The textbook p, for equal spreads and no serial correlation."""
        return stats.f.sf(self.f, self.df, self.df_residual)

    def pseudo_f(self, divisor: Array) -> float:
        """The ratio of mean squares pooled over scaled features, which weigh less the more gaps they have."""
        weights = (self.df + self.df_residual) / divisor**2
        with np.errstate(divide="ignore", invalid="ignore"):
            return float((weights @ self.effect) / (weights @ self.residual))


def corrected_p(anova: Anova, stratum: Stratum) -> Array:
    """Each feature's p, raised to what it is if the feature has the table's typical covariance.

    This is Box's correction, for unequal spreads and serial correlation alike. The term's degrees of freedom match
    the far tail, where FDR control acts. p is also raised to that at the feature's own spread in small cells.
    """
    usable = anova.residual > 0
    is_wide, has_series = usable.sum() >= MIN_FEATURES, stratum.present.shape[1] > 2
    if not (is_wide or (has_series and usable.any())):
        return anova.p
    kinds = stratum.kinds if is_wide else np.zeros_like(stratum.kinds)
    own, covariance = stratum.on_grid(stratum.own), _typical_covariance(anova.unexplained[:, usable], stratum, kinds)
    effect = np.einsum("upi,upj->ij", own, covariance @ own)
    total = np.einsum("ijj", covariance).sum()
    kept_above = effect.trace() / np.linalg.eigvalsh(effect)[-1] / len(effect)
    kept_below = total**2 / (covariance**2).sum() / stratum.size
    bias = effect.trace() / len(effect)
    p = np.maximum(anova.p, stats.f.sf(anova.f / bias, anova.df * kept_above, anova.df_residual * kept_below))
    if is_wide and (small := stratum.in_small_cells[stratum.present]).any():
        values, df = anova.unexplained[:, usable], (anova.df[usable], anova.df_residual[usable])
        others = np.hstack([stratum.adjusted, stratum.rest])
        free = np.einsum("ijj->ij", stratum.projector)[stratum.present] - (others**2).sum(axis=1)
        raised = p_at_own_spread(anova.f[usable], df, values, values != 0, own=stratum.own, free=free, small=small)
        p[usable] = np.maximum(p[usable], raised)
    return p


def _typical_covariance(unexplained: Array, stratum: Stratum, kinds: Array) -> Array:
    """Units × places × places, alike for units of one kind, in units of the residual mean square."""
    seen, projector = unexplained != 0, stratum.projector
    residuals = stratum.on_grid((unexplained - stratum.own @ (stratum.own.T @ unexplained)) * seen)
    leverage = stratum.on_grid(np.hstack([stratum.adjusted, stratum.own, stratum.rest]) ** 2).sum(axis=2)
    free = np.maximum(1 - leverage / np.maximum(np.einsum("ijj->ij", projector), 1e-9), 0)
    free = np.sqrt(free * stratum.on_grid(seen.mean(axis=1)[:, None])[:, :, 0])
    free = free[:, :, None] * free[:, None]
    members, covariance = indicators(kinds), projector
    for _ in range(_ROUNDS):
        ratios = np.einsum("ijj->ij", covariance) / np.maximum(np.einsum("ijj->ij", projector), 1e-9)
        sizes = np.einsum("up,upj,upj->j", 1 / np.maximum(ratios, 1e-3), residuals, residuals) / seen.sum(axis=0)
        products = (residuals / np.maximum(sizes, 1e-300)) @ residuals.mT
        products *= np.einsum("ijj,ijj", free, projector) / max(np.einsum("ijj", products).sum(), 1e-300)
        excess, weight = (np.tensordot(members.T, each, 1) for each in (products - free * projector, free))
        covariance = projector + projector @ (excess / (weight + _PRIOR_DF))[kinds] @ projector
    return covariance


def presence_p(anova: Anova, presence: Array, levels: Array) -> Array:
    """Whether gaps follow a factor. The ANOVA of presence knows the design, and the G-test that gaps are few."""
    members = indicators(levels)
    sizes = members.sum(axis=0)[:, None]
    shares, overall = members.T @ presence / np.maximum(sizes, 1), presence.mean(axis=0)
    g = 2 * (sizes * (rel_entr(shares, overall) + rel_entr(1 - shares, 1 - overall))).sum(axis=0)
    return np.maximum(anova.p, stats.chi2.sf(g, np.count_nonzero(sizes) - 1))
