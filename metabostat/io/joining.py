"""Putting a sheet together with what the table itself says about its samples or features."""

from dataclasses import dataclass

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import BATCH_NAMES, RUN_ORDER_NAMES
from metabostat.io.grid import Grid, Notes
from metabostat.io.peaks import annotations
from metabostat.io.sheets import INDEX, as_text, best_match, best_matches, by_occurrence, typed
from metabostat.io.vocabulary import is_named, without_ending


@dataclass(frozen=True)
class Sheet:
    """A sheet with its IDs in some column: the text of a file, or a user's DataFrame, which has no `grid`."""

    cells: pd.DataFrame
    grid: Grid | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Sheet":
        """The index becomes the first column, unless it only counts rows."""
        cells = frame.reset_index(drop=True)
        counts_rows = frame.index.name is None and sorted(as_text(frame.index)) == sorted(map(str, range(len(frame))))
        if not counts_rows or frame.shape[1] == 0:
            name = frame.index.name
            ids = pd.DataFrame({INDEX if name is None or name in frame else name: frame.index.to_flat_index()})
            cells = pd.concat([ids, cells], axis=1)
        return cls(cells)

    def fits(self, own: pd.DataFrame) -> bool:
        """Whether the sheet lists any of the table's samples or features."""
        return any(best_match(self.cells, ids)[1] for ids in (list(own.index), list(own.get("Sample Name", []))))

    def indexed(self, ids: list[str], what: str, notes: Notes) -> pd.DataFrame:
        """The sheet indexed by the column that holds these IDs, spelled as the table spells them."""
        (position, matches), *others = best_matches(self.cells, ids)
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
            notes.add(f"IDs in the {what} were matched to the table's despite their spelling: {listed(loose)}.", True)
        if "" in given:
            notes.add(f"{given.count('')} rows of the {what} have no ID and were left out.", doubt=True)
        index = pd.Index([matches.get(name, name) for name in given], dtype=str)
        rest = self.cells.iloc[:, [n for n, name in enumerate(self.cells) if n != position and name != INDEX]]
        return rest.set_axis(index)[index != ""]


def join_features(own: pd.DataFrame, given: Sheet | None, notes: Notes) -> pd.DataFrame:
    """The annotations of each feature, in the table's order."""
    if given is None:
        return own
    sheet = given.indexed(list(own.index), "feature sheet", notes)
    if len(unlisted := own.index.difference(sheet.index)):
        notes.add(f"In the table but not in the feature sheet: {listed(unlisted)}.")
    sheet = sheet if given.grid is None else annotations(sheet, given.grid)
    sheet = by_occurrence(sheet).reindex(by_occurrence(own).index).set_axis(own.index)
    return pd.concat([sheet, own.drop(columns=sheet.columns, errors="ignore")], axis=1)


def join_samples(own: pd.DataFrame, given: Sheet | None, notes: Notes) -> pd.DataFrame:
    """A sample sheet for Study, which names the IDs that only one side has."""
    if given is None:
        return own
    # A MetaboLights table may be headed by assay names, each of which leads to a sample.
    by_sample = "Sample Name" in own and not best_match(given.cells, list(own.index))[1]
    ids = as_text(own["Sample Name"]) if by_sample else list(own.index)
    sheet = given.indexed(list(dict.fromkeys(ids)), "sample sheet", notes)
    if given.grid is not None:
        # A run list may repeat a name such as "wash" that the table does not have.
        sheet = typed(sheet[sheet.index.isin(ids) | ~sheet.index.duplicated()], given.grid)
    if not (own.index.is_unique and sheet.index.is_unique and sheet.columns.is_unique):
        return sheet
    if by_sample:
        sheet = sheet.reindex(ids).set_axis(own.index)
    if own.empty:
        return sheet
    if len(unlisted := own.index.difference(sheet.index)):
        notes.add(f"In the table but not in the sample sheet: {listed(unlisted, 20)}.", doubt=True)
    return pd.concat([sheet, _not_in(sheet, own, notes)], axis=1)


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
