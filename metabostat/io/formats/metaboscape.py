"""Bruker MetaboScape's feature (bucket) table, and its export for GNPS."""

from metabostat.io.exports import samples_beside
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = ("pepmass|mzmeas|bucketlabel", "featureid|mzmeas|mz")
_OWN = (
    r"sharedname|featureid|bucketlabel|rt(min|s)?|pepmass|mz(meas|calc)?|mmeas|δ?ccs\w*|mob\w*|\w*sigma\w*|δ\w+|ions?"
    r"|adduct|name(metaboscape)?|(molecular)?formula|kegg|cas|msms\w*|qcrsd|samplesrsd|annotations?(source)?|aq|flags"
    r"|include|boxplot|\w*(max|mean|median|min)intensity"
)
_STANDARD = {"mass": "mmeas", "name": "name(metaboscape)?"}


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    own = table.find(_OWN)
    # A bucket table may have a row for each attribute of the samples, straight below its header.
    words, numbers = grid.tally(table.rows, table.columns[table.columns > max(own[:20])], axis=1)
    if (words > numbers).any():
        grid.declare(metadata=[table.names[column] for column in own], orientation="samples_in_columns")
        peaks = read_plain(source, grid)
    else:
        peaks = samples_beside(source, table, own, "featureid|bucketlabel", by_layout=True)
    for standard, pattern in _STANDARD.items():
        if (column := table.first(pattern)) is not None and table.names[column] in peaks.features:
            peaks.features[standard] = peaks.features[table.names[column]]
    return peaks
