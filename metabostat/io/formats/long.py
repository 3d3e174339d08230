"""Any table with one row for each pair of sample and feature."""

from collections.abc import Callable

import numpy as np

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.layouts.long import Keys, column_codes, read_long, repeated_pairs
from metabostat.io.layouts.quantities import AMOUNTS, choose_amount
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source
from metabostat.io.table import Table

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


def recognises(path: Location) -> bool:
    source = Source.of(path)
    if source.options.orientation is not None or not (grids := source.candidates()):
        return False
    width = max((len(cells) for _, cells in grids[0].top), default=0)
    has_amount = grids[0].find_row("|".join(AMOUNTS)) is not None or bool(source.options.measured)
    if width > _WIDEST or len(grids[0].top) < 4 or not (has_amount or width <= 8):
        return False
    return _keys(Table(grids[0])) is not None


def read(path: Location) -> Peaks:
    source = Source.of(path)
    table = Table(source.grid())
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
    sole_ids = [own[0] for own in (samples, features) if len(own) == 1]
    peaks = read_long(
        table, Keys.of(table, samples), Keys.of(table, features), table.names.index(chosen), used=sole_ids
    )
    table.grid.notes.add(
        f"{table.grid.name} is a long table. Its samples are named by {listed(table.names[at] for at in samples)}, "
        f'its features by {listed(table.names[at] for at in features)}, and its intensities are "{chosen}".'
    )
    return peaks


def _keys(table: Table) -> tuple[int, int] | None:
    """The columns that name the samples and the features: both recur, and neither follows from the other."""
    asked = [at for at in table.columns.tolist() if table.names[at] == table.grid.options.id_column]
    text = table.columns[table.grid.tally(table.rows, table.columns, axis=0)[0] > 0].tolist()
    samples = asked or _named(table, _SAMPLES) or [at for at in text if _mostly(table, at, words.like_sample)]
    features = _named(table, _FEATURES) or [at for at in text if _mostly(table, at, words.like_feature)]
    # One of the two may be known only as the other column of words.
    if len(text) == 2:
        samples, features = samples or [at for at in text if features], features or [at for at in text if samples]
    others = [at for at in text[:3] if at not in samples]
    for sample in samples + others:
        for feature in features:
            codes = column_codes(table, sample), column_codes(table, feature)
            counts = [len(np.unique(each)) for each in codes]
            pairs = len(np.unique(codes[0] * (counts[1] + 1) + codes[1]))
            is_key = sample in samples or pairs == len(table.rows)
            if is_key and min(counts) > 1 and pairs >= 1.5 * max(counts) and _amounts(table, (sample, feature)):
                return sample, feature
    return None


def _named(table: Table, patterns: tuple[str, ...]) -> list[int]:
    return [column for pattern in patterns for column in table.find(pattern)]


def _mostly(table: Table, column: int, test: Callable[[str], bool]) -> bool:
    labels = set(table.grid.text(table.rows[:1000], [column])[:, 0])
    return 2 * sum(map(test, labels)) > len(labels)


def _amounts(table: Table, keys: tuple[int, int]) -> list[int]:
    """The columns that could hold the intensities: those named so, or the only one of numbers that varies both ways."""
    words_in, numbers = table.grid.tally(table.rows, table.columns, axis=0)
    numeric = [at for at in table.columns[numbers > words_in].tolist() if at not in keys]
    named = [at for at in numeric if words.is_named(table.names[at], "|".join(AMOUNTS))]
    asked = [at for at in numeric if table.names[at] in table.grid.options.measured]
    sides = [Keys(column_codes(table, key), []) for key in keys]
    varying = [
        at for at in numeric if table.names[at] and not any(side.determine(column_codes(table, at)) for side in sides)
    ]
    if sum(words.like_feature(table.names[at]) for at in varying if at not in named) > 1:
        return []  # a wide table, whose "compound" is a treatment
    named = [at for at in named if at in varying] or named
    if named or (asked and table.find(_FEATURES[0])):
        return asked[:1] or named
    varying = [
        at for at in varying if not words.is_named(table.names[at], f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}")
    ]
    # Several are the metabolites of a wide table, unless a column is named as the features.
    return varying if len(varying) == 1 or table.find("feature(id|name)?|metabolite(id|name)?|analyte") else []


def _completed(table: Table, samples: list[int], features: list[int]) -> tuple[list[int], list[int]]:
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
