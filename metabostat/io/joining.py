"""Matching the IDs of a sheet to a table's, and putting it together with what the table itself says."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct, rows_named
from metabostat.core.errors import InputError, listed
from metabostat.core.run_columns import BATCH_NAMES, RUN_ORDER_NAMES
from metabostat.core.sheet import level_text
from metabostat.io.cells import tidy
from metabostat.io.columns import annotations, typed
from metabostat.io.grid import Grid
from metabostat.io.options import Notes
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import FEATURE_ID, SAMPLE_ID, SUBJECT_ID, is_named, without_ending

INDEX = "index of the DataFrame"
ISA_KEY = "Sample Name"


@lru_cache(maxsize=1 << 14)
def _loose(name: str) -> str:
    """A name as it survives R's make.names, a spreadsheet and retyping."""
    name = re.sub(r"[\W_]", "_", without_ending(name).casefold())
    return re.sub(r"^x?0*(?=\d)", "", name)


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, without_ending, _loose)


def match_ids(given: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    """The ID in `ids` for each given one that has it: as written, or else in a spelling that fits no other."""
    matched: dict[str, str] = {}
    for spell in _SPELLINGS:
        taken = set(matched.values())
        if not (left := {name: spell(name) for name in dict.fromkeys(given) if name and name not in matched}):
            break
        right = {name: spell(name) for name in ids if name and name not in taken}
        counts = Counter([*left.values(), *right.values()])
        by_key = {key: name for name, key in right.items()}
        matched |= {name: by_key[key] for name, key in left.items() if key in by_key and counts[key] == 2}
    return matched


def as_text(column: pd.Series | pd.Index) -> list[str]:
    """Labels as a file would have them."""
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if is_gap else tidy(level_text(value)) for value, is_gap in cells]


def _claim(name: str) -> int:
    """How strongly a column's name says that it holds the IDs."""
    if name == INDEX or is_named(name, rf"(sample)?(id|name)|sample(no|number|code)?|{FEATURE_ID}|chemid"):
        return 2
    if is_named(name, rf"{RUN_ORDER_NAMES}|{BATCH_NAMES}|age|rank"):
        return -1
    return int(is_named(name, rf"(?!injection$)({SAMPLE_ID}|{SUBJECT_ID})|(lab|tube|vial|study)id"))


def best_matches(sheet: pd.DataFrame, ids: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The columns of a sheet that hold most of these IDs, with their matches. Of equals, those named most like IDs."""
    columns, wanted = [as_text(column) for _, column in sheet.items()], set(ids)
    matches = [{name: name for name in column if name and name in wanted} for column in columns]
    # Other spellings are slow to try, and cannot better a column of words that matches in full.
    if not any(len(found) == min(len(wanted), len(sheet)) and not "".join(found).isdigit() for found in matches):
        matches = [match_ids(column, ids) for column in columns]

    def rank(position: int) -> tuple[int, int]:
        claim, count = _claim(str(sheet.columns[position])), len(matches[position])
        # A run order or an age matches IDs such as 1, 2, 3 by accident.
        by_accident = claim < 1 and count > len(matches[0]) and all(map(str.isdigit, matches[position]))
        return 0 if by_accident else count, claim

    ranks = list(map(rank, range(len(matches))))
    return [(position, matches[position]) for position, each in enumerate(ranks) if each == max(ranks)]


def matched_ids(sheet: pd.DataFrame | None, ids: Sequence[str]) -> list[str]:
    """Those of the IDs that a sheet lists."""
    return [] if sheet is None else list(best_matches(sheet, ids)[0][1].values())


@dataclass(frozen=True)
class MetadataSheet:
    """A sheet with its IDs in some column.

    Attributes:
        cells: The text of a file, or a user's DataFrame.
        grid: The file, if there is one.
        found: Whether it was found beside the table and not named by the user, so that it may be another's.
        key: The column of IDs, where the format of the sheet fixes it.
    """

    cells: pd.DataFrame
    grid: Grid | None = None
    found: bool = False
    key: str | None = None

    @classmethod
    def of_grid(cls, grid: Grid, *, found: bool = False) -> "MetadataSheet":
        """A file as text. An ISA-Tab sheet loses its ontology columns, and "Factor Value[Diet]" becomes "Diet"."""
        marks = "samplename" if re.fullmatch(r"[sa]_.*\.txt", grid.name) else r"termsourceref|protocolref|factorvalue.+"
        if grid.find_row("samplename", marks) != 0:
            return cls(TextTable(grid, ragged=True).frame(), grid, found)
        table = TextTable(grid, header=0, ragged=True)
        text = table.frame(
            np.setdiff1d(table.columns, table.find(r"(termsourceref|termaccessionnumber|protocolref)\d*"))
        )
        names: list[str] = []
        for name in text.columns:
            short = re.sub(r"(?i)(Factor Value|Characteristics|Comment) *\[(.+)\]", r"\2", name)
            short = f"{names[-1]} unit" if names and re.fullmatch(r"(?i)Unit(\.\d+)?", name) else short
            short = ISA_KEY if is_named(name, "samplename") else short
            names.append(name if short in names else short)
        return cls(text.set_axis(distinct(names), axis=1), grid, found, ISA_KEY)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "MetadataSheet":
        """The index becomes the first column, unless it only counts rows."""
        cells = frame.reset_index(drop=True)
        counts_rows = frame.index.name is None and sorted(as_text(frame.index)) == sorted(map(str, range(len(frame))))
        if not counts_rows or frame.shape[1] == 0:
            name = frame.index.name
            ids = pd.DataFrame({INDEX if name is None or name in frame else name: frame.index.to_flat_index()})
            cells = pd.concat([ids, cells], axis=1)
        return cls(cells)

    def best_matches(self, ids: list[str]) -> list[tuple[int, dict[str, str]]]:
        """The columns that hold most of these IDs, with their matches."""
        if self.key is None:
            return best_matches(self.cells, ids)
        matches = match_ids(as_text(self.cells[self.key]), ids)
        if not matches and not "".join(ids).isdigit():  # only numbers match another column by accident
            return best_matches(self.cells, ids)
        return [(list(self.cells).index(self.key), matches)]

    def ids_in(self, own: pd.DataFrame) -> list[str] | None:
        """What the sheet calls each of the table's rows: its ID or another of its names; None if it lists none."""
        ids = list(own.index)
        if self.key in own:
            ids = as_text(own[self.key])
        if self.best_matches(ids)[0][1]:
            return ids
        other_names = f"{SAMPLE_ID}|name|(client|sample)(identifier|identification|sampleid|barcode)"
        aliases = [as_text(column) for name, column in own.items() if is_named(str(name), other_names)]
        return next((alias for alias in aliases if self.key is None and matched_ids(self.cells, alias)), None)

    def indexed(self, ids: list[str], what: str, notes: Notes) -> pd.DataFrame:
        """The sheet indexed by the column that holds these IDs, spelled as the table spells them."""
        (position, matches), *others = self.best_matches(ids)
        given = as_text(self.cells.iloc[:, position])
        rivals = [other for other, _ in others if as_text(self.cells.iloc[:, other]) != given]
        if rivals and matches and all(map(str.isdigit, matches)):
            raise InputError(
                f"The columns {listed(self.cells.columns[[position, *rivals]])} of the {what} each hold the table's "
                f'IDs, in different orders. Head the right one "{what.split()[0]} ID", or remove the other.'
            )
        if not matches:
            raise InputError(
                f"No ID in the {what} ({listed(given, 3)}) matches one in the table ({listed(ids, 3)}). "
                "Give both the same IDs, with a header and one row for each in the sheet."
            )
        if loose := [f"{a} = {b}" for a, b in matches.items() if without_ending(a) != without_ending(b)]:
            notes.add(
                f"IDs in the {what} were matched to the table's despite their spelling: {listed(loose)}.", doubt=True
            )
        if "" in given:
            notes.add(f"{given.count('')} rows of the {what} have no ID and were left out.", doubt=self.key is None)
        index = pd.Index([matches.get(name, name) for name in given], dtype=str)
        rest = self.cells.iloc[:, [n for n, name in enumerate(self.cells) if n != position and name != INDEX]]
        return rest.set_axis(index)[index != ""]


def join_features(own: pd.DataFrame, given: MetadataSheet | None, notes: Notes) -> pd.DataFrame:
    """The annotations of each feature, in the table's order."""
    if given is None or not _belongs(given, own, notes):
        return own
    sheet = given.indexed(list(own.index), "feature sheet", notes)
    if len(unlisted := own.index.difference(sheet.index)):
        notes.add(f"In the table but not in the feature sheet: {listed(unlisted)}.")
    sheet = sheet if given.grid is None else annotations(sheet, given.grid)
    sheet = rows_named(sheet, own.index).set_axis(own.index)
    return pd.concat([sheet, own.drop(columns=sheet.columns, errors="ignore")], axis=1)


def join_samples(own: pd.DataFrame, given: MetadataSheet | None, notes: Notes) -> pd.DataFrame:
    """A sample sheet for Study, which names the IDs that only one side has."""
    if given is None or not _belongs(given, own, notes):
        return own
    ids = given.ids_in(own) or list(own.index)
    sheet = given.indexed(list(dict.fromkeys(ids)), "sample sheet", notes)
    if given.key is not None:
        sheet = pd.concat([_one_row_each(sheet, ids, notes), sheet[~sheet.index.isin(ids)]])
    if given.grid is not None:
        # A run list may repeat a name such as "wash" that the table does not have.
        sheet = typed(sheet[sheet.index.isin(ids) | ~sheet.index.duplicated()], given.grid)
    if given.key is not None:  # it lists the samples of the study's other assays too
        sheet = sheet[sheet.index.isin(ids)]
    if not (own.index.is_unique and sheet.index.is_unique and sheet.columns.is_unique):
        return sheet
    if ids != list(own.index):
        is_listed = pd.Index(ids).isin(sheet.index)
        sheet = sheet.reindex(pd.Index(ids)[is_listed]).set_axis(own.index[is_listed])
    if own.empty:
        return sheet
    if len(unlisted := own.index.difference(sheet.index)):
        notes.add(f"In the table but not in the sample sheet: {listed(unlisted, 20)}.", doubt=True)
    return pd.concat([sheet, _not_in(sheet, own, notes)], axis=1)


def _belongs(sheet: MetadataSheet, own: pd.DataFrame, notes: Notes) -> bool:
    """A sheet that was only found beside the table may be another table's."""
    if not sheet.found or sheet.grid is None:
        return True
    if sheet.ids_in(own) is None:
        notes.add(f"{sheet.grid.name} came with the table but shares no ID with it, so it was not used.", doubt=True)
        return False
    notes.add(f"{sheet.grid.name} came with the table and was joined to it.")
    return True


def _one_row_each(whole: pd.DataFrame, ids: list[str], notes: Notes) -> pd.DataFrame:
    """The rows of an ISA-Tab sheet for these samples. It may list one again for another source or assay."""
    text = whole[whole.index.isin(ids)]
    if text.index.is_unique:
        return text
    names = list(whole.index)
    starts = [at for at, name in enumerate(names) if name == ids[0] and names[at : at + len(ids)] == ids]
    if len(starts) == 1 and len(set(ids)) == len(ids) > 10:
        notes.add(
            f"The sample sheet lists {listed(text.index[text.index.duplicated()].unique(), 3)} more than once. "
            f"Its rows {starts[0] + 1} to {starts[0] + len(ids)} are the table's samples in order, and were used.",
            doubt=True,
        )
        return whole.iloc[starts[0] : starts[0] + len(ids)]
    rows = text.groupby(level=0, sort=False)
    differs = rows.nunique() > 1
    if differs.any(axis=None):
        notes.add(
            f"The sample sheet has several rows for {listed(differs.index[differs.any(axis=1)])}, with different "
            f"{listed(differs.columns[differs.any()])}. Those cells were left empty; keep one row for each.",
            doubt=True,
        )
    return rows.first().mask(differs, "")


def _not_in(sheet: pd.DataFrame, own: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """The table's own sample columns. Those that the sheet gives differently are renamed, so that the sheet wins."""
    both = own.index.intersection(sheet.index)
    same = [name for name in own if name in sheet and as_text(own.loc[both, name]) == as_text(sheet.loc[both, name])]
    roles = [names for names in (BATCH_NAMES, RUN_ORDER_NAMES) if any(is_named(str(name), names) for name in sheet)]
    own = own.drop(columns=same)
    rivals = [name for name in own if name in sheet or any(is_named(name, names) for names in roles)]
    if rivals:
        notes.add(f'The sample sheet overrides the table\'s {listed(rivals)}, kept with " (table)" added.', doubt=True)
    return own.rename(columns={name: f"{name} (table)" for name in rivals})
