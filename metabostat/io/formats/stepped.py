"""Any table with a block of labelled rows about the samples, above and to the right of the features' annotations."""

from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind, parse
from metabostat.io.grid import Grid
from metabostat.io.layouts.stepped import find_step, read_stepped
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source
from metabostat.io.table import Table

_NAME = f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|binbasename|identifier|id"


def _header(grid: Grid) -> int | None:
    """The first row that is full on the left, if the rows above it form a step."""
    rows = [[cell.strip() for cell in cells] for _, cells in grid.top[:-1]]
    header = next((at for at, cells in enumerate(rows) if len(cells) > 3 and all(cells[:2])), None)
    if header is None or (step := find_step(grid, header)) is None or len(rows[header]) < step + 3:
        return None
    above = [cells[step:] for cells in rows[:header] if any(cells[step:])]
    labelled = all(cells[0] and words.stem(cells[0]) not in map(words.stem, cells[1:]) for cells in above)
    filled = any(2 * sum(map(bool, cells[1:])) > len(rows[header]) - step for cells in above)
    left, below = rows[header][: step + 1], grid.top[header + 1][1]
    annotates = any(words.is_named(name, f"{words.ABOUT_FEATURES}|{_NAME}") for name in left if name)
    of_samples = any(words.is_named(name, f"{words.SAMPLE_ID}|{words.ONLY_SAMPLES}") for name in left[:-1])
    is_header = (
        annotates and not of_samples and not (left[-1] and words.stem(left[-1]) == words.stem(rows[header][step + 1]))
    )
    is_data = Kind.TEXT not in parse(below[step + 1 : step + 4]).present
    return header if labelled and filled and is_header and is_data else None


def _grids(source: Source) -> list[Grid]:
    if source.options.orientation == "samples_in_rows":
        return []
    return [grid for grid in source.candidates()[:1] if grid.top and not all(grid.top[0][1][:2]) and _header(grid)]


def recognises(path: Location) -> bool:
    return bool(_grids(Source.of(path)))


def read(path: Location) -> Peaks:
    source = Source.of(path)
    source.only(_grids(source))
    grid = source.grid()
    source.join_parts(grid)
    table = Table(grid, _header(grid))
    return read_stepped(table, find_step(grid, table.header), _NAME)
