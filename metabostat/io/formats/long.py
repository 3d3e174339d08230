"""Any table with one row for each pair of sample and feature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import AMOUNTS, choose_amount
from metabostat.io.files import require_size
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_WIDEST = 100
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
    """The samples or features of a long table: each row's number among them, and the name of each."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, table: TextTable, columns: list[int]) -> "Keys":
        """Those that these columns tell apart, in the order in which they first occur."""
        codes = table.grid.codes(table.rows, columns[0])[0]
        for column in columns[1:]:
            further = column_codes(table, column)
            codes = pd.factorize(codes * (further.max() + 1) + further)[0]
        rows = table.rows[first_occurrences(codes)]
        text = table.grid.text(rows, columns)
        if len(unnamed := rows[text[:, 0] == ""]):
            raise InputError(
                f'{table.grid.name}: {table.grid.row_name(unnamed[0])} has no "{table.names[columns[0]]}". '
                "Fill it in, or remove it."
            )
        return cls(codes, [" ".join(filter(None, cells)) for cells in text])

    @cached_property
    def first(self) -> np.ndarray:
        return first_occurrences(self.codes)

    def by_occurrence(self, samples: "Keys") -> "Keys":
        """With the second row of a feature in each sample as a feature of its own."""
        repeat = pd.Series(self.codes).groupby([samples.codes, self.codes]).cumcount().to_numpy()
        codes = pd.factorize(self.codes * (repeat.max() + 1) + repeat)[0]
        return Keys(codes, [self.names[code] for code in self.codes[first_occurrences(codes)]])

    def determine(self, cells: np.ndarray) -> bool:
        """Whether a column has one value for each of them."""
        return bool((cells[self.first][self.codes] == cells).all())


def recognises(source: Source) -> bool:
    if source.options.orientation is not None or not (grids := source.candidates()):
        return False
    width = max((len(cells) for _, cells in grids[0].top), default=0)
    has_amount = grids[0].find_row("|".join(AMOUNTS)) is not None or bool(source.options.measured)
    if width > _WIDEST or len(grids[0].top) < 4 or not (has_amount or width <= 8):
        return False
    return _keys(TextTable(grids[0])) is not None


def read(source: Source) -> Peaks:
    table = TextTable(source.grid())
    if (keys := _keys(table)) is None:
        raise InputError(
            f'{table.grid.name} has the columns {listed(table.names)}. A long table needs "sample", "feature" and '
            '"value", with each sample and feature in several rows.'
        )
    source.join_parts(table.grid)
    amounts = _amounts(table, keys)
    chosen = (
        table.names[amounts[0]] if len(amounts) == 1 else choose_amount([table.names[at] for at in amounts], table.grid)
    )
    samples, features = _completed(table, [keys[0]], [keys[1]])
    source.options.applied.update([chosen, table.names[keys[0]]])
    sole_ids = [own[0] for own in (samples, features) if len(own) == 1]
    sample_keys, feature_keys = Keys.of(table, samples), Keys.of(table, features)
    if 0 < repeated_pairs(sample_keys, feature_keys).mean() < 0.25:
        # Several signals of one compound recur in every sample. A row that was pasted twice does not.
        signals = feature_keys.by_occurrence(sample_keys)
        if len(sample_keys.names) * len(signals.names) == len(table.rows):
            feature_keys = signals
    peaks = read_long(table, sample_keys, feature_keys, table.names.index(chosen), used=sole_ids)
    table.grid.notes.add(
        f"{table.grid.name} is a long table. Its samples are named by {listed(table.names[at] for at in samples)}, "
        f'its features by {listed(table.names[at] for at in features)}, and its intensities are "{chosen}".'
    )
    return peaks


def _keys(table: TextTable) -> tuple[int, int] | None:
    """The columns that name the samples and the features: both recur, and neither follows from the other."""
    text = table.columns[table.grid.tally(table.rows, table.columns, axis=0)[0] > 0].tolist()
    asked = [at for at in table.columns.tolist() if table.names[at] == table.grid.options.id_column]
    samples = asked or _named(table, _SAMPLES)
    features = _named(table, _FEATURES) or [at for at in text if _mostly(table, at, words.like_feature)]
    if not features and samples and len(text) == 2:
        features = text
    # A column of unknown name holds the samples only if few pairs occur twice.
    unknown = [at for at in text[:3] if not words.is_named(table.names[at], f"{_OF_FEATURES}|{words.ABOUT_FEATURES}")]
    for sample, feature in product(samples or unknown, features):
        codes = column_codes(table, sample), column_codes(table, feature)
        counts = [each.max() + 1 for each in codes]
        pairs = len(pd.unique(codes[0] * counts[1] + codes[1]))
        are_crossed = min(counts) > 1 and pairs >= 1.5 * max(counts) and (samples or pairs > 0.75 * len(table.rows))
        if are_crossed and _amounts(table, (sample, feature)):
            return sample, feature
    return None


def _named(table: TextTable, patterns: tuple[str, ...]) -> list[int]:
    return [column for pattern in patterns for column in table.find(pattern)]


def _mostly(table: TextTable, column: int, test: Callable[[str], bool]) -> bool:
    labels = set(table.grid.text(table.rows[:1000], [column])[:, 0])
    return 2 * sum(map(test, labels)) > len(labels)


def _amounts(table: TextTable, keys: tuple[int, int]) -> list[int]:
    """The columns that could hold the intensities: those named so, or the only one of numbers that varies both ways."""
    words_in, numbers = table.grid.tally(table.rows, table.columns, axis=0)
    numeric = {at: table.names[at] for at in table.columns[numbers > words_in].tolist() if at not in keys}
    sides = [Keys(column_codes(table, key), []) for key in keys]
    varying = [at for at in numeric if not any(side.determine(_numbers(table, at)) for side in sides)]
    named = [at for at, name in numeric.items() if words.is_named(name, "|".join(AMOUNTS))]
    known = f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}"
    unknown = [at for at in varying if at not in named and not words.is_named(numeric[at], known)]
    # Columns named as metabolites or samples make it a wide table, whose "compound" may be a treatment.
    if sum(words.like_feature(numeric[at]) or words.like_sample(numeric[at]) for at in unknown) > 1:
        return []
    is_declared = bool(table.find(_SAMPLES[0]) and table.find(_FEATURES[0]))
    if not (named or is_declared or len(unknown) == 1):
        return []
    asked = [at for at, name in numeric.items() if name in table.grid.options.measured]
    return asked[:1] or [at for at in named if at in varying] or named or unknown


def _completed(table: TextTable, samples: list[int], features: list[int]) -> tuple[list[int], list[int]]:
    """With the further columns that tell rows apart, such as a subject's visit or a compound's adduct."""
    repeats = repeated_pairs(Keys.of(table, samples), Keys.of(table, features)).sum()
    for column in table.columns.tolist():
        name = table.names[column]
        if (
            not repeats
            or column in samples + features
            or 2 * len(np.unique(column_codes(table, column))) > len(table.rows)
        ):
            continue
        wider_samples = [*samples, column] if words.is_named(name, _OF_SAMPLES) else samples
        wider_features = [*features, column] if words.is_named(name, _OF_FEATURES) else features
        if (fewer := repeated_pairs(Keys.of(table, wider_samples), Keys.of(table, wider_features)).sum()) < repeats:
            samples, features, repeats = wider_samples, wider_features, fewer
    return samples, features


def first_occurrences(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs, for codes that were given out in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def column_codes(table: TextTable, column: int, *, any_case: bool = False) -> np.ndarray:
    """A number for each distinct cell of a column, in the order in which they first occur."""
    cells = table.grid.cells(table.rows, [column])
    if not (cells.kinds == Kind.TEXT).any():
        return pd.factorize(cells.values[:, 0], use_na_sentinel=False)[0]
    codes, labels = table.grid.codes(table.rows, column)
    return pd.factorize(pd.Index(labels).str.normalize("NFKC").str.casefold())[0][codes] if any_case else codes


def _numbers(table: TextTable, column: int) -> np.ndarray:
    """A column's numbers, with gaps that equal one another."""
    return np.nan_to_num(table.grid.cells(table.rows, [column]).values[:, 0], nan=np.inf)


def repeated_pairs(samples: Keys, features: Keys) -> np.ndarray:
    """A mask of the rows whose sample and feature an earlier row has too."""
    return pd.Index(samples.codes * (features.codes.max() + 1) + features.codes).duplicated()


def read_long(table: TextTable, samples: Keys, features: Keys, amount: int, *, used: list[int]) -> Peaks:
    """Spread the amounts out. Other columns go to the samples or features, if they have one value for each.

    Args:
        table: The long table.
        samples: Its samples.
        features: Its features.
        amount: The column of intensities.
        used: Columns that are to be no metadata.
    """
    grid = table.grid
    require_size(f"{grid.name}, as samples × features,", len(samples.names) * len(features.names))
    if (repeated := repeated_pairs(samples, features)).any():
        row = repeated.argmax()
        raise InputError(
            f'{grid.name}: {grid.row_name(table.rows[row])} gives "{features.names[features.codes[row]]}" for '
            f'"{samples.names[samples.codes[row]]}" a second time. Give each injection and each feature its own name.'
        )
    values = np.full((len(samples.names), len(features.names)), np.nan)
    values[samples.codes, features.codes] = grid.numbers(table.rows, [amount])[:, 0]
    of_samples: dict[int, np.ndarray] = {}
    of_features: dict[int, np.ndarray] = {}
    varying = []
    medians: dict[str, np.ndarray] = {}
    for column in np.setdiff1d(table.columns, [amount, *used]).tolist():
        name, codes = table.names[column], column_codes(table, column, any_case=grid.options.tidy)
        is_annotation = words.is_named(name, f"{words.ABOUT_FEATURES}|(lipid)?class")
        if samples.determine(codes) and (codes.any() or words.is_named(name, words.ABOUT_SAMPLES)):
            of_samples[column] = table.rows[samples.first]
        elif features.determine(codes):
            of_features[column] = table.rows[features.first]
        elif words.is_named(name, f"{words.MZ}|(best)?({words.RT})|rtapex"):
            numbers = pd.Series(grid.glimpse(table.rows, [column])[:, 0])
            medians.setdefault(
                "mz" if words.is_named(name, words.MZ) else "rt", numbers.groupby(features.codes).median().to_numpy()
            )
        elif (rows := _rows_without_slips(table, column, codes, samples)) is not None:
            of_samples[column] = rows
        elif is_annotation and (rows := _rows_without_slips(table, column, codes, features)) is not None:
            of_features[column] = rows
        elif name:
            varying.append(name)
    if varying:
        grid.notes.add(f"These columns vary from peak to peak, and were left out: {listed(varying, 20)}.")
    about_samples = typed(_described(table, samples, of_samples), grid)
    about_features = annotations(_described(table, features, of_features), grid)
    return Peaks(values, about_samples, about_features.assign(**medians), orientation=None)


def _rows_without_slips(table: TextTable, column: int, codes: np.ndarray, keys: Keys) -> np.ndarray | None:
    """If a column describes these samples or features but for slips in a few, a row of each with its usual value."""
    uneven = np.unique(keys.codes[codes[keys.first][keys.codes] != codes])
    if len(uneven) > max(1, len(keys.names) / 4):
        return None
    agreeing = pd.Series(codes).groupby([keys.codes, codes]).transform("size")
    usual = agreeing.groupby(keys.codes).idxmax().to_numpy()
    if len(np.unique(codes[usual])) == 1:  # a flag on a few peaks
        return None
    grid, name = table.grid, table.names[column]
    slips = np.flatnonzero(codes[usual][keys.codes] != codes)
    slip = f'{grid.place(table.rows[slips[0]], column)}, unlike other rows of "{keys.names[keys.codes[slips[0]]]}"'
    if (2 * agreeing.to_numpy()[usual] > np.bincount(keys.codes)).all():
        grid.notes.add(
            f'{slip}. Where "{name}" disagrees ({len(slips)} of its cells), the value of most rows was read. '
            "Correct it.",
            doubt=True,
        )
        return table.rows[usual]
    if words.is_named(name, f"{words.ONLY_SAMPLES}|class|label"):
        raise InputError(f'{grid.name}: {slip}, and no value of "{name}" is in most of them. Correct it.')
    grid.notes.add(f'"{name}" was left out, since {slip}. Correct it.', doubt=True)
    return None


def _described(table: TextTable, keys: Keys, rows_of: dict[int, np.ndarray]) -> pd.DataFrame:
    """Some columns as text, each from its own row for each sample or feature."""
    frame = table.frame(list(rows_of), table.rows[keys.first])
    for place, (column, rows) in enumerate(rows_of.items()):
        frame.iloc[:, place] = table.grid.text(rows, [column])[:, 0]
    return frame.set_axis(keys.names)
