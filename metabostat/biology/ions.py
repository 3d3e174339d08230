"""The ions that one compound can form, the steps in m/z between them, and which ion each peak of a group is."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from metabostat.core.arrays import Array
from metabostat.preprocess.annotation import ADDUCTS, POLARITIES, PROTON

_SODIUM = ADDUCTS["M+Na"][1]
_LOSSES = {
    "NH3": 17.026549,
    "CO": 27.994915,
    "CH4O": 32.026215,
    "2H2O": 36.021129,
    "C2H2O": 42.010565,
    "CO2": 43.989829,
    "CH2O2": 46.005479,
    "C3H9N": 59.073499,
    "C2H4O2": 60.021129,
    "SO3": 79.956815,
    "HPO3": 79.966331,
    "H3PO4": 97.976896,
    "pentose": 132.042259,
    "deoxyhexose": 146.057909,
    "hexose": 162.052823,
    "glucuronide": 176.032088,
}
_FURTHER = {
    1: {
        "M+ACN+H": (1.0, 41.026549 + PROTON),
        "M+2Na-H": (1.0, 2 * _SODIUM - PROTON),
        "M+NaFA+H": (1.0, _LOSSES["CH2O2"] + _SODIUM),
        "M+H+Na": (0.5, (PROTON + _SODIUM) / 2),
        "M+3H": (1 / 3, PROTON),
        "2M+Na": (2.0, _SODIUM),
        "2M+NH4": (2.0, ADDUCTS["M+NH4"][1]),
        "3M+H": (3.0, PROTON),
    },
    -1: {
        "M+Ac-H": (1.0, _LOSSES["C2H4O2"] - PROTON),
        "M+Na-2H": (1.0, _SODIUM - 2 * PROTON),
        "M+K-2H": (1.0, ADDUCTS["M+K"][1] - 2 * PROTON),
        "M+NaFA-H": (1.0, _LOSSES["CH2O2"] + _SODIUM - 2 * PROTON),
        "M-2H": (0.5, -PROTON),
        "2M+Na-2H": (2.0, _SODIUM - 2 * PROTON),
        "3M-H": (3.0, -PROTON),
    },
}
_MOLECULAR_ION = {1: "M+H", -1: "M-H"}
_COMMON = {"M+H": 3.0, "M-H": 3.0, "M+Na": 2.0, "M+NH4": 1.5, "M+FA-H": 1.5, "M+Cl": 1.5, "M+Ac-H": 1.4}
"""One of these is in any group whose adducts can be named. The weights settle which annotation is likelier."""
_POLARITY_SUPPORT = dict.fromkeys(("M+Na", "M+K", "M+2H", "2M+H", "2M+Na", "M+Cl", "M-2H", "2M-H", "2M+Na-2H"), 1.0)
_POLARITY_SUPPORT |= {"M+NH4": 0.3, "M+FA-H": 0.3}
"""How much an ion says for its polarity. The last two could be a loss of ammonia or formic acid in the other."""
_OF_ONE_POLARITY = {"M+2H", "2M+H", "2M+Na", "M+Cl", "M-2H", "2M-H", "2M+Na-2H"}
"""These have no twin in the other polarity, as M+Na has in M+Na-2H."""
_ADDUCT_WEIGHT = 1.1
_LOSS_WEIGHT = 1.0
_MERGED_WEIGHT = 3.0
_HEIGHT_POWER = 0.3

SALT = "sodium formate cluster"
CARBON = 1.003355
_ISOTOPES = [
    *(("13C", CARBON / charge) for charge in (1, 2, 3)),
    *(("13C2", 2 * CARBON), ("S, Cl or Br", 1.997)),
]


@dataclass(frozen=True)
class Ion:
    """Its m/z is `multiple` × M + `shift`."""

    name: str
    sign: int
    multiple: float
    shift: float
    weight: float


def _ions() -> list[Ion]:
    found = []
    for sign, polarity in ((1, "positive"), (-1, "negative")):
        adducts = {name: ADDUCTS[name] for name in POLARITIES[polarity] if name != "M"} | _FURTHER[sign]
        found += [Ion(name, sign, *line, _COMMON.get(name, _ADDUCT_WEIGHT)) for name, line in adducts.items()]
        for loss, mass in _LOSSES.items():
            found.append(Ion(f"{_MOLECULAR_ION[sign]}-{loss}", sign, 1.0, sign * PROTON - mass, _LOSS_WEIGHT))
    return found


IONS = _ions()


@dataclass(frozen=True)
class MassStep:
    """From one peak to another of its compound: the second's m/z is `multiple` × the first's + `shift`.

    Attributes:
        signs: The polarities of the two; zeros for any, as long as they share it.
        isotope: The name of the second, if it is an isotope of the first.
    """

    multiple: float
    shift: float
    signs: tuple[int, int] = (0, 0)
    isotope: str = ""


def _steps() -> list[MassStep]:
    steps: dict[tuple[float, float, int], MassStep] = {}
    for first, second in product(IONS, IONS):
        is_loss_from_an_adduct = second.weight == _LOSS_WEIGHT and first.name not in _MOLECULAR_ION.values()
        if first.name not in _COMMON or first is second or first.sign != second.sign or is_loss_from_an_adduct:
            continue
        multiple = second.multiple / first.multiple
        shift = second.shift - multiple * first.shift
        if {first.name, second.name} == {"M+FA-H", "M+Ac-H"}:  # that is CH2, as between homologues
            continue
        step = MassStep(multiple, abs(shift) if multiple == 1 else shift, (first.sign, second.sign))
        steps.setdefault((step.multiple, round(step.shift, 4), first.sign), step)
    isotopes = [MassStep(1.0, shift, isotope=name) for name, shift in _ISOTOPES]
    return [*isotopes, *steps.values(), MassStep(1.0, 2 * PROTON, (-1, 1))]


STEPS = _steps()
_SIGNS, _MULTIPLES, _SHIFTS, _WEIGHTS = np.array([(i.sign, i.multiple, i.shift, i.weight) for i in IONS]).T
_ANCHORS = np.flatnonzero([ion.name in _COMMON for ion in IONS])


@dataclass(frozen=True)
class Annotation:
    """A neutral mass, the ion that each peak then is ("" if none), and how much those say for their polarity."""

    mass: float
    ions: list[str]
    support: float

    @property
    def proves_polarity(self) -> bool:
        return self.support > 0 and not _OF_ONE_POLARITY.isdisjoint(self.ions)


def _is_sodium_formate(mz: Array, tolerance: Array) -> Array:
    """Sodium or formate with some units of their salt. The eluent forms these, and they lie an adduct's step apart."""
    unit = _LOSSES["CH2O2"] + _SODIUM - PROTON
    units = (mz[:, None] - [_SODIUM, _LOSSES["CH2O2"] - PROTON]) / unit
    return np.abs(units - units.round()).min(axis=1) * unit <= tolerance


def annotate_adducts(
    mz: Array, signs: Array, tolerance: Array, heights: Array, merged_masses: Array, sign: int
) -> Annotation:
    """The likeliest annotation of a group's monoisotopic peaks, where those of unknown polarity have this `sign`.

    Explaining a strong peak counts for more. `heights` are natural logs. A peak with one of `merged_masses` stands for
    a further adduct of that mass.
    """
    is_salt = _is_sodium_formate(mz, tolerance)
    if is_salt[heights.argmax()]:
        return Annotation(np.nan, [SALT if each else "" for each in is_salt], 0.0)
    possible = np.where(signs == 0, sign, signs)[:, None] == _SIGNS
    masses = ((mz[:, None] - _SHIFTS[_ANCHORS]) / _MULTIPLES[_ANCHORS])[possible[:, _ANCHORS]]
    masses = np.concatenate([merged_masses[np.isfinite(merged_masses)], masses])
    errors = np.abs(masses[:, None, None] * _MULTIPLES + _SHIFTS - mz[:, None])
    weights = (errors <= tolerance[:, None] * np.maximum(_MULTIPLES, 1)) * possible * _WEIGHTS
    is_merged = (np.abs(masses[:, None] - merged_masses) <= tolerance) & weights.any(axis=2)
    with_merged = np.dstack([weights, _MERGED_WEIGHT * is_merged])
    by_ion = (with_merged * np.exp(_HEIGHT_POWER * (heights - heights.max()))[:, None]).max(axis=1)
    scores = by_ion.sum(axis=1) * (np.count_nonzero(by_ion, axis=1) > 1)
    best = scores.argmax()
    if not scores[best]:
        return Annotation(np.nan, [""] * len(mz), 0.0)
    ions = [IONS[row.argmax()].name if row.any() else "" for row in weights[best]]
    return Annotation(
        float(masses[best]),
        ions,
        sum(_POLARITY_SUPPORT.get(ion, 0) for ion in set(ions)) if set(ions) & set(_MOLECULAR_ION.values()) else 0.0,
    )
