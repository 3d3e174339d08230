"""Any table with one row for each pair of sample and feature."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import AMOUNTS, choose_amount
from metabostat.io.files import require_size
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_WIDEST = 100
_WIDEST_WITHOUT_AN_AMOUNT = 8
_SAMPLES = (
    rf"{words.SAMPLE_ID}|(raw)?data(file)?name|rawdatafilename|analysisid",
    "replicate(name)?|run",
    words.SUBJECT_ID,
    "id",
)
_FEATURES = (rf"{words.FEATURE_ID}|componentname|biomarker", rf"{words.COMPOUND_NAME}|key|species", words.MZ)
_OF_SAMPLES = f"{words.ONLY_SAMPLES}|{words.SAMPLE_ID}|tissue"
_OF_FEATURES = f"{words.ONLY_FEATURES}|polarity|(ion)?mode|platform|transition|productmz|isotopelabel"


@dataclass(frozen=True)
class Keys:
    """The samples or features of a long table.

    Attributes:
        columns: The columns that name them.
        codes: Each row's number among them, in the order in which they first occur.
    """

    table: TextTable
    columns: tuple[int, ...]
    codes: np.ndarray

    @staticmethod
    def of(table: TextTable, column: int) -> "Keys":
        return Keys(table, (column,), table.grid.codes(table.rows, column))

    def __len__(self) -> int:
        return int(self.codes.max()) + 1

    def pairs(self, codes: np.ndarray) -> np.ndarray:
        """A number for each combination of one of these and another code."""
        return self.codes * (codes.max() + 1) + codes

    def split_by(self, column: int) -> "Keys":
        """With a further column that tells them apart."""
        pairs = self.pairs(self.table.grid.codes(self.table.rows, column))
        return Keys(self.table, (*self.columns, column), pd.factorize(pairs)[0])

    def by_occurrence(self, samples: "Keys") -> "Keys":
        """With the second row of a feature in each sample as a feature of its own."""
        occurrence = pd.Series(self.codes).groupby(self.pairs(samples.codes)).cumcount().to_numpy()
        return Keys(self.table, self.columns, pd.factorize(self.pairs(occurrence))[0])

    def n_repeats(self, other: "Keys") -> int:
        """How many rows have the sample and feature of an earlier one."""
        pairs = np.sort(self.pairs(other.codes))
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))

    def determine(self, codes: np.ndarray) -> bool:
        """Whether a column has one value for each of them."""
        return bool((codes[self.first][self.codes] == codes).all())

    @cached_property
    def first(self) -> np.ndarray:
        """Where each first occurs."""
        return np.searchsorted(np.maximum.accumulate(self.codes), np.arange(len(self)))

    @cached_property
    def names(self) -> list[str]:
        grid, rows = self.table.grid, self.table.rows[self.first]
        text = grid.text(rows, self.columns)
        if len(unnamed := rows[text[:, 0] == ""]):
            heading = self.table.names[self.columns[0]]
            raise InputError(f'{grid.name}: {grid.row_name(unnamed[0])} has no "{heading}". Fill it in, or remove it.')
        return [" ".join(filter(None, cells)) for cells in text]


def find(source: Source) -> list[Grid]:
    grids = source.candidates()
    return grids if grids and (source.options.format or _is_long(grids[0])) else []


def _is_long(grid: Grid) -> bool:
    has_amount = grid.find_row("|".join(AMOUNTS)) is not None or bool(grid.options.measured)
    width = max((len(cells) for _, cells in grid.top), default=0)
    is_narrow = width <= (_WIDEST if has_amount else _WIDEST_WITHOUT_AN_AMOUNT)
    return grid.options.orientation is None and len(grid.top) > 3 and is_narrow and _layout(TextTable(grid)) is not None


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid)
    if (layout := _layout(table)) is None:
        raise InputError(
            f'{grid.name} has the columns {listed(table.names)}. A long table needs "sample", "feature" and '
            '"value", with each sample and feature in several rows.'
        )
    source.join_parts(grid)
    samples, features, amounts = layout
    chosen = amounts[0] if len(amounts) == 1 else choose_amount(amounts, grid)
    grid.options.applied.update([chosen, table.names[samples.columns[0]]])
    samples, features = _completed(samples, features)
    sole_ids = [keys.columns[0] for keys in (samples, features) if len(keys.columns) == 1]
    peaks = read_long(samples, features, table.names.index(chosen), used=sole_ids)
    of_samples, of_features = (listed(table.names[at] for at in keys.columns) for keys in (samples, features))
    grid.notes.add(
        f"{grid.name} is a long table. Its samples are named by {of_samples}, its features by {of_features}, and its "
        f'intensities are "{chosen}".'
    )
    return peaks


def _layout(table: TextTable) -> tuple[Keys, Keys, list[str]] | None:
    """The samples and the features, which both recur and do not follow from each other, and the possible amounts."""
    words_in, numbers = table.grid.tally(table.rows, table.columns, axis=0)
    text, numeric = table.columns[words_in > 0].tolist(), table.columns[numbers > words_in].tolist()
    asked = [at for at in table.columns.tolist() if table.names[at] == table.grid.options.id_column]
    of_samples = asked or table.find(*_SAMPLES)
    of_features = table.find(*_FEATURES) or [at for at in text if _holds_features(table, at)]
    if not of_features and of_samples and len(text) == 2:
        of_features = text
    # A column of unknown name holds the samples only if few pairs occur twice.
    unknown = [at for at in text[:3] if not words.is_named(table.names[at], f"{_OF_FEATURES}|{words.ABOUT_FEATURES}")]
    keys = cache(partial(Keys.of, table))
    for sample, feature in product(of_samples or unknown, of_features):
        samples, features = keys(sample), keys(feature)
        counts, n_pairs = (len(samples), len(features)), len(table.rows) - samples.n_repeats(features)
        are_crossed = (
            min(counts) > 1 and n_pairs >= 1.5 * max(counts) and (of_samples or n_pairs > 0.75 * len(table.rows))
        )
        others = [at for at in numeric if at not in (sample, feature)]
        if are_crossed and (amounts := _amounts(samples, features, others)):
            return samples, features, [table.names[at] for at in amounts]
    return None


def _holds_features(table: TextTable, column: int) -> bool:
    labels = set(table.grid.text(table.rows[:1000], [column])[:, 0])
    return 2 * sum(map(words.like_feature, labels)) > len(labels)


def _amounts(samples: Keys, features: Keys, numeric: list[int]) -> list[int]:
    """The columns that could hold the intensities: those named so, or the only one of numbers that varies both ways."""
    table, names = samples.table, samples.table.names

    def varies(column: int) -> bool:
        bits = table.grid.cells(table.rows, [column]).values[:, 0].view(np.int64)  # in which gaps are equal
        return not (samples.determine(bits) or features.determine(bits))

    named = [at for at in numeric if words.is_named(names[at], "|".join(AMOUNTS))]
    known = f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}"
    unknown = [at for at in numeric if at not in named and not words.is_named(names[at], known) and varies(at)]
    # Columns named as metabolites or samples make it a wide table, whose "compound" may be a treatment.
    is_wide = sum(words.like_feature(names[at]) or words.like_sample(names[at]) for at in unknown) > 1
    is_declared = bool(table.find(_SAMPLES[0]) and table.find(_FEATURES[0]))
    if is_wide or not (named or is_declared or len(unknown) == 1):
        return []
    asked = [at for at in numeric if names[at] in table.grid.options.measured]
    return asked[:1] or (len(named) > 1 and list(filter(varies, named))) or named or unknown


def _completed(samples: Keys, features: Keys) -> tuple[Keys, Keys]:
    """With whatever else tells rows apart, such as a subject's visit or a compound's adduct."""
    table, repeats = samples.table, samples.n_repeats(features)
    for column in np.setdiff1d(table.columns, [*samples.columns, *features.columns]).tolist():
        if not repeats or 2 * len(Keys.of(table, column)) > len(table.rows):
            continue
        finer_samples = samples.split_by(column) if words.is_named(table.names[column], _OF_SAMPLES) else samples
        finer_features = features.split_by(column) if words.is_named(table.names[column], _OF_FEATURES) else features
        if (fewer := finer_samples.n_repeats(finer_features)) < repeats:
            samples, features, repeats = finer_samples, finer_features, fewer
    # Several signals of one compound recur in every sample. A row that was pasted twice does not.
    if 0 < repeats < len(table.rows) / 4 and len(samples) * len(signals := features.by_occurrence(samples)) == len(
        table.rows
    ):
        return samples, signals
    return samples, features


def read_long(samples: Keys, features: Keys, amount: int, *, used: list[int]) -> Peaks:
    """Spread the amounts out. Columns not `used` go to the samples or features, if they have one value for each."""
    table, grid = samples.table, samples.table.grid
    require_size(f"{grid.name}, as samples × features,", len(samples) * len(features))
    if samples.n_repeats(features):
        row = pd.Index(samples.pairs(features.codes)).duplicated().argmax()
        raise InputError(
            f'{grid.name}: {grid.row_name(table.rows[row])} gives "{features.names[features.codes[row]]}" for '
            f'"{samples.names[samples.codes[row]]}" a second time. Give each injection and each feature its own name.'
        )
    values = np.full((len(samples), len(features)), np.nan)
    values[samples.codes, features.codes] = grid.numbers(table.rows, [amount])[:, 0]
    of_samples: dict[int, np.ndarray] = {}
    of_features: dict[int, np.ndarray] = {}
    medians: dict[str, np.ndarray] = {}
    varying = []
    for column in np.setdiff1d(table.columns, [amount, *used]).tolist():
        name, codes = table.names[column], _level_codes(table, column)
        is_annotation = words.is_named(name, f"{words.ABOUT_FEATURES}|(lipid)?class")
        if samples.determine(codes) and (codes.any() or words.is_named(name, words.ABOUT_SAMPLES)):
            of_samples[column] = samples.first
        elif features.determine(codes):
            of_features[column] = features.first
        elif words.is_named(name, f"{words.MZ}|(best)?({words.RT})|rtapex"):
            by_feature = pd.Series(grid.glimpse(table.rows, [column])[:, 0]).groupby(features.codes)
            medians.setdefault("mz" if words.is_named(name, words.MZ) else "rt", by_feature.median().to_numpy())
        elif (rows := _rows_without_slips(samples, column, codes)) is not None:
            of_samples[column] = rows
        elif is_annotation and (rows := _rows_without_slips(features, column, codes)) is not None:
            of_features[column] = rows
        elif name:
            varying.append(name)
    if varying:
        grid.notes.add(f"These columns vary from peak to peak, and were left out: {listed(varying, 20)}.")
    about_features = annotations(_described(features, of_features), grid).assign(**medians)
    return Peaks(values, typed(_described(samples, of_samples), grid), about_features, orientation=None)


def _level_codes(table: TextTable, column: int) -> np.ndarray:
    """A column's codes. Labels that differ in case share one, unless the user wants them as written."""
    levels = Keys.of(table, column)
    if not table.grid.options.tidy or not table.grid.tally(table.rows, np.array([column]), axis=0)[0].any():
        return levels.codes
    labels = pd.Index(table.grid.text(table.rows[levels.first], [column])[:, 0])
    return pd.factorize(labels.str.normalize("NFKC").str.casefold())[0][levels.codes]


def _rows_without_slips(keys: Keys, column: int, codes: np.ndarray) -> np.ndarray | None:
    """If a column describes these samples or features but for slips in a few, a row of each with its usual value."""
    uneven = np.unique(keys.codes[codes[keys.first][keys.codes] != codes])
    if len(uneven) > max(1, len(keys) / 4):
        return None
    agreeing = pd.Series(codes).groupby(keys.pairs(codes)).transform("size")
    usual = agreeing.groupby(keys.codes).idxmax().to_numpy()
    if len(np.unique(codes[usual])) == 1:  # a flag on a few peaks
        return None
    grid, name = keys.table.grid, keys.table.names[column]
    slips = np.flatnonzero(codes[usual][keys.codes] != codes)
    slip = f'{grid.place(keys.table.rows[slips[0]], column)}, unlike other rows of "{keys.names[keys.codes[slips[0]]]}"'
    if (2 * agreeing.to_numpy()[usual] > np.bincount(keys.codes)).all():
        grid.notes.add(
            f'{slip}. Where "{name}" disagrees ({len(slips)} of its cells), the value of most rows was read. '
            "Correct it.",
            doubt=True,
        )
        return usual
    if words.is_named(name, f"{words.ONLY_SAMPLES}|class|label"):
        raise InputError(f'{grid.name}: {slip}, and no value of "{name}" is in most of them. Correct it.')
    grid.notes.add(f'"{name}" was left out, since {slip}. Correct it.', doubt=True)
    return None


def _described(keys: Keys, rows_of: dict[int, np.ndarray]) -> pd.DataFrame:
    """Some columns as text, each from its own row for each sample or feature."""
    table = keys.table
    columns = [table.frame([column], table.rows[rows]) for column, rows in rows_of.items()]
    return pd.concat(columns, axis=1).set_axis(keys.names) if columns else pd.DataFrame(index=keys.names)
