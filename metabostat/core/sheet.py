"""What a sample sheet says about the injections: its names and levels as text, and the injections' roles."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray

from metabostat.core.arrays import Array, is_constant
from metabostat.core.errors import InputError, listed

Injections = str | Iterable[str] | Mapping[str, ArrayLike] | bool
"""Sample IDs, a pattern such as "QC*", {column: value or values}, or False for none."""

NO_BATCH = "(not given)"
ROLE_COLUMN = re.compile(r"type|class|group|role|categor|label|code|kind")
QC_LEVELS = r"low(er)?|lo|mid(dle)?|med(ium)?|high(er)?|hi|[lmh]"
_ROLE_VALUE = {
    "qc": rf"(pool(ed)?|study|{QC_LEVELS})?(qc|qualitycontrol)s?(pool(ed)?|level|[a-d]|{QC_LEVELS})?(sample)?\d*",
    "blank": r"(process|procedur(e|al)|solvent|extraction|method|sample|system)?blanks?(sample)?\d*",
}
# These words are also ordinary factor levels, so they count only in a column that is about sample type.
_ROLE_WORD = {"qc": r"(sample|study)?pool(ed)?(sample)?", "blank": r"blk"}
# "Standard" is also a diet and a treatment, so it counts only in a column that can be about nothing else.
_STANDARD = r"(calibration)?standards?"
_ONLY_ABOUT_ROLES = r"(sample|injection)?role|(sample|injection)type"
_NOT_PLAIN = re.compile(r"[\W_]+")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")
ID_NAMES = r"(sample|injection|file)?(id|name|no|number)?"


def plain(text: object) -> str:
    """Lower-case letters and digits only, for matching names however they were typed."""
    return _NOT_PLAIN.sub("", str(text)).lower()


def name_words(name: object) -> list[str]:
    """The words of a column's name in lower case, whether spaces, marks or capitals part them."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def level_text(value: object) -> str:
    """A level as people write it: 2.0 is "2", and stray spaces are gone."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def level_texts(column: pd.Series) -> pd.Series:
    """`level_text` of each cell. Gaps stay gaps."""
    if column.dtype == object or column.isna().all():  # objects may be both 1 and True, which are equal
        return column.astype(object).map(level_text, na_action="ignore")
    codes, levels = pd.factorize(column)
    texts = pd.Series([level_text(level) for level in levels.tolist()]).array
    return pd.Series(texts.take(codes, allow_fill=True), column.index, name=column.name)


def cells_of(column: pd.Series) -> Array | ExtensionArray:
    """The values without their index, on which each operation costs far less than on the Series."""
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
    return column.to_numpy() if is_plain else column.array


def varies(column: pd.Series) -> bool:
    """Whether a column has no gaps, and more than one value."""
    cells = cells_of(column)
    return not pd.isna(cells).any() and not is_constant(cells.codes if isinstance(cells, pd.Categorical) else cells)


def level_codes(column: pd.Series, as_text: Callable[[object], str] = level_text) -> tuple[Array, list[str]]:
    """Each cell's position among the column's distinct texts, or −1 for a gap; and those texts.

    They are in the order of the categories or numbers behind them, and otherwise in that of the rows.
    """
    if column.dtype == object:  # it may hold both 1 and True, which are equal
        column = column.map(as_text, na_action="ignore")
    codes, values = pd.factorize(cells_of(column), sort=has_order(column))
    texts = [as_text(value) for value in values.tolist()]
    distinct = list(dict.fromkeys(texts))
    return recoded(codes, texts, distinct), distinct


def recoded(codes: Array, names: Sequence[str], levels: Sequence[str]) -> Array:
    """From positions in `names` to those of the same names in `levels`, or −1."""
    places = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(name, -1) for name in names), -1])[codes]


def has_order(column: pd.Series) -> bool:
    """Whether a column's levels have an order of their own, as categories and numbers do."""
    return isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(column.dtype)


def as_factor(column: pd.Series) -> pd.Series:
    """A column as categories of text, in the column's own order of levels."""
    text = column.astype(object).map(level_text)
    levels = text.iloc[column.argsort().to_numpy()].unique() if has_order(column) else sorted(text.unique())
    return text.astype(pd.CategoricalDtype(list(levels)))


def batch_labels(column: pd.Series) -> pd.Series:
    """Each sample's batch as text. The samples without one are a batch of their own."""
    return level_texts(column.astype(object).fillna(NO_BATCH))


def as_names(given: str | Iterable[str] | None) -> list[str]:
    """No name, one or several, as a list."""
    if given is None:
        return []
    if isinstance(given, str) or not np.iterable(given):
        return [given]
    return sorted(given, key=str) if isinstance(given, set) else list(given)


def require_column(samples: pd.DataFrame, name: object, purpose: str) -> pd.Series:
    """One column of the sheet, or an error that lists those it has."""
    if not isinstance(name, str) or name not in samples.columns:
        no_sheet = "The study has no sample sheet. Give one to read as samples= (--samples on the command line)."
        has = f"It has {listed(samples.columns, 20)}." if samples.shape[1] else no_sheet
        hint = "" if isinstance(name, str) else " Give its name as text."
        raise InputError(f'The {purpose} column "{name}" is not in the sample sheet. {has}{hint}')
    return samples[name]


def find_roles(samples: pd.DataFrame, qc: Injections | None, blanks: Injections | None) -> pd.Series:
    """Each injection's role: "sample", "qc", "blank" or "standard". What the user names replaces recognition."""
    given = {role: None if named is True else named for role, named in (("qc", qc), ("blank", blanks))}
    roles = np.full(len(samples), "sample", dtype=object)
    for name, column in samples.items():
        if re.fullmatch(_ONLY_ABOUT_ROLES, plain(name)):
            roles[_says(column, _STANDARD)] = "standard"
    for role, named in given.items():
        if named is None:
            roles[_recognised(samples, role)] = role
    chosen = {role: _named(samples, named, role) for role, named in given.items() if named is not None}
    if len(chosen) == 2 and (both := chosen["qc"] & chosen["blank"]).any():
        raise InputError(f"{listed(samples.index[both])} cannot be both QC and blank.")
    for role, mask in chosen.items():
        roles[mask] = role
    return pd.Series(roles, samples.index, name="role", dtype=object)


def _says(column: pd.Series, pattern: str) -> np.ndarray:
    """A mask of the cells that match a pattern in plain spelling."""
    codes, levels = pd.factorize(np.array(list(map(str, column.tolist())), dtype=object))
    return np.array([re.fullmatch(pattern, plain(level)) is not None for level in levels], dtype=bool)[codes]


def _recognised(samples: pd.DataFrame, role: str) -> np.ndarray:
    found = np.zeros(len(samples), dtype=bool)
    for name, column in samples.items():
        if plain(name) in (role, f"is{role}"):
            flags = [plain(level_text(value)) for value in column.astype(object).where(column.notna(), 0)]
            marked = np.isin(flags, _YES)
            # A yes/no column called "QC" that marks most rows says "passed QC" instead.
            if np.isin(flags, _YES + _NO).all() and marked.mean() < 0.5:
                found |= marked
        if pd.api.types.is_numeric_dtype(column):
            continue
        about_roles = ROLE_COLUMN.search(plain(name)) is not None
        pattern = f"{_ROLE_VALUE[role]}|{_ROLE_WORD[role]}" if about_roles else _ROLE_VALUE[role]
        marked = _says(column, pattern)
        if marked.any() and (about_roles or not _have_labels(samples.drop(columns=name), marked)):
            found |= marked
        if role == "qc" and about_roles:  # "kidney pools"; as a third of the study, they are one of its groups
            pools = column.astype(str).str.contains(r"(?i)(?<![a-z])pools?[\s_\d]*$", na=False).to_numpy(dtype=bool)
            found |= pools & (pools.mean() < 1 / 3)
        if (maybe := _says(column, _ROLE_WORD[role])).any():  # "Pool" in any column, for the injection "PoolQC01"
            found |= maybe & samples.index.astype(str).str.contains(role, case=False)
    return found


def _have_labels(samples: pd.DataFrame, marked: np.ndarray) -> bool:
    """Whether these rows have labels like any other's, as people from the province "QC" do and pooled QCs do not."""
    for name, column in samples.select_dtypes(exclude="number").items():
        about_the_run = re.search("batch|plate|date|day|run|mode|method", plain(name))
        if not about_the_run and column[~marked].nunique() > 1 and column[marked].isin(column[~marked].dropna()).all():
            return True
    return False


def _named(samples: pd.DataFrame, named: Injections, role: str) -> np.ndarray:
    mask = np.zeros(len(samples), dtype=bool)
    if named is False:
        return mask
    if not isinstance(named, Iterable):
        raise InputError(f"Name the {role} injections by ID, by a pattern or as {{column: value}}; got {named!r}.")
    if isinstance(named, Mapping):
        for name, values in named.items():
            wanted = {level_text(value) for value in np.atleast_1d(values)}
            mask |= np.array([level_text(value) in wanted for value in require_column(samples, name, role)])
        if not mask.any():
            raise InputError(f"No injection matches {dict(named)!r}, given as {role}. Check the spelling.")
        return mask
    for name in map(str, [named] if isinstance(named, str) else named):
        hits = samples.index == name
        if not hits.any():
            hits = np.array([fnmatchcase(sample, name) for sample in samples.index])
        if not hits.any():
            raise InputError(f'"{name}", given as {role}, matches no sample ID. The IDs are {listed(samples.index)}.')
        mask |= hits
    return mask
