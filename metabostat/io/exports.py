"""Feature tables as peak-picking software writes them: one row per feature."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io import vocabulary as words
from metabostat.io.grid import Grid
from metabostat.io.metadata import sample_columns
from metabostat.io.peaks import Hints, Peaks, features_in_rows
from metabostat.io.sheets import best_match, typed
from metabostat.io.table import Table

_MZMINE = {
    "areas": r"(.+?) (?:filtered )?peak area|datafile:(.+):area",
    "heights": r"(.+?) (?:filtered )?peak height|datafile:(.+):height",
}
_MZMINE_PER_FILE = (
    r"datafile:.+|.+ (peak|feature) (status|name|m/z|rt|duration|charge|#|fwhm|tailing|asym|area|height).*"
)
_DISCOVERER = {
    "areas": r"area: *(.+?)(?: *\(F\d+\))?",
    "normalised areas": r"norm\.? area: *(.+?)(?: *\(F\d+\))?",
}
_XCMS = (
    r"(mz|rt)(med|min|max)?|npeaks|mslevel|peakidx|featureidx|fold|log2fold|tstat|[pq]value|anova|updown|metlin"
    r"|maxint|(mean|sd)\d|isotopes|adducts?|pcgroup|peakgroup|usernotes"
)
_PROFILER = (
    r"compound(name|algo)?|alignmentvalue|annotations|casnumber|(ms1)?compositespectrum|ionizationmode|frequency"
    r"|score\w*|\w+id|ms1ioncount|numberpassed|p(corr)?|regulation\w*|(log)?fc\w*"
)


def _measure(table: Table, patterns: dict[str, str]) -> tuple[list[int], list[str]]:
    """The columns of the first measure that the export has, and the sample that each names."""
    blocks = {
        measure: {
            int(column): words.without_ending(match[match.lastindex or 0])
            for column in table.columns
            if (match := re.fullmatch(pattern, table.names[column], re.IGNORECASE))
        }
        for measure, pattern in patterns.items()
    }
    present = [measure for measure, block in blocks.items() if block]
    if len(present) > 1:
        table.grid.notes.add(f"The {present[0]} were read, not the {present[1]}.")
    block = blocks[present[0]] if present else {}
    return list(block), list(block.values())


def _per_file(table: Table, pattern: str, samples: Sequence[int]) -> list[int]:
    """Further columns with a value per sample, such as a gap-filling status. They describe no feature as a whole."""
    matching = [column for column in table.columns if re.fullmatch(pattern, table.names[column], re.IGNORECASE)]
    if columns := np.setdiff1d(matching, samples).tolist():
        table.grid.notes.add(f"Other columns per sample were left out: {listed((table.names[c] for c in columns), 3)}.")
    return columns


def mzmine_header(grid: Grid) -> int | None:
    """The header of MZmine's legacy (GNPS) export or of its full one."""
    legacy = grid.find_row("row(id|mz|retentiontime)", r".+peak(area|height)")
    return legacy if legacy is not None else grid.find_row("id", r"datafile.+")


def read_mzmine(grid: Grid, hints: Hints) -> Peaks:
    """Read MZmine's areas, or its heights if it wrote no areas."""
    table = Table.of_format(grid, mzmine_header(grid))
    samples, ids = _measure(table, _MZMINE)
    return features_in_rows(table, samples, ids, "(row)?id", _per_file(table, _MZMINE_PER_FILE, samples))


def discoverer_header(grid: Grid) -> int | None:
    """The header of Compound Discoverer's Compounds table."""
    return grid.find_row(r"rtmin|calcmw|molecularweight", r"(norm|group)?area.*(raw|f\d+|ratio)|grouparea.+")


def read_discoverer(grid: Grid, hints: Hints) -> Peaks:
    """Read Compound Discoverer's areas, or its normalised areas if it wrote no others."""
    table = Table.of_format(grid, discoverer_header(grid))
    samples, ids = _measure(table, _DISCOVERER)
    return features_in_rows(table, samples, ids, "name", _per_file(table, r".+: .+(\(F\d+\)|\.raw)", samples))


def msdial_header(grid: Grid) -> int | None:
    """The header of an MS-DIAL alignment result, LC or GC."""
    return grid.find_row("alignmentid", r"average(rt|mz|ri).*")


def read_msdial(grid: Grid, hints: Hints) -> Peaks:
    """Read an alignment result. The rows above the header describe the samples; class averages follow them."""
    table = Table.of_format(grid, msdial_header(grid))
    above = [row for row in grid.text(range(table.header)) if np.count_nonzero(row) > 1]
    above = [row for row in above if not row[0] or plain(row[0]) in ("class", "filetype", "injectionorder", "batchid")]
    spectra = table.find("(msms|ei)spectrum")
    if not above:
        columns = sample_columns(table, hints, also=range(max(spectra, default=0) + 1))
        return features_in_rows(table, columns, [table.names[column] for column in columns], "alignmentid")
    labels = [np.flatnonzero(row)[0] for row in above]
    first = min(np.flatnonzero(row)[1] for row in above)
    block = [int(column) for column in table.columns if column >= first and above[0][column]]
    summaries = [column for column in block if plain(above[-1][column]) in ("average", "stdev")]
    for column in summaries:
        table.names[column] = f"{above[-1][column]} {table.names[column]}"
    columns = [column for column in block if column not in summaries]
    peaks = features_in_rows(table, columns, [table.names[column] for column in columns], "alignmentid")
    text = {row[label]: row[columns] for row, label in zip(above, labels, strict=True)}
    peaks.samples = typed(pd.DataFrame(text, index=peaks.samples.index, dtype=object), grid)
    return peaks


def progenesis_header(grid: Grid) -> int | None:
    """The header of Progenesis QI's compound measurements, below the row that names the blocks."""
    blocks, header = grid.find_row("(raw|normali[sz]ed)abundance"), grid.find_row("compound")
    return header if blocks is not None and header is not None and blocks < header else None


def read_progenesis(grid: Grid, hints: Hints) -> Peaks:
    """Read the raw abundances, or else the normalised. The row above the header gives each condition once."""
    table = Table.of_format(grid, progenesis_header(grid))
    top = grid.find_row("(raw|normali[sz]ed)abundance") or 0
    titles, conditions = grid.text([top])[0], grid.text([top + 1])[0]
    starts = np.flatnonzero(titles)
    text, numbers = grid.tally(table.rows, np.arange(len(titles)), axis=0)
    words_in = (text > 0) & (numbers == 0)
    blocks = {}
    for start, end in zip(starts, [*starts[1:], len(titles)], strict=True):
        ends = [
            column
            for column in range(start, end)
            if words_in[column]
            or plain(conditions[column]) == "tags"
            or plain(table.names[column]).startswith("accepted")
        ]
        blocks[plain(titles[start])[:3]] = [c for c in range(start, min(ends, default=end)) if table.names[c]]
    if starts[0] <= table.find("compound")[0]:
        raise InputError(f"{grid.name}: the columns are not in Progenesis QI's order, Compound first. Export it again.")
    columns = blocks["raw"] if "raw" in blocks else blocks["nor"]
    if {"raw", "nor"} <= set(blocks):
        grid.notes.add("The raw abundances were read, not the normalised abundances.")
    ids = [table.names[column] for column in columns]
    peaks = features_in_rows(table, columns, ids, "compound", skip=blocks.get("nor", []))
    if table.header - 1 > top:
        condition = pd.Series(conditions[columns], ids).mask(lambda cells: cells == "").ffill().fillna("")
        peaks.samples = typed(condition.to_frame("Condition"), grid)
    if "Accepted Description" in peaks.features:
        peaks.features["name"] = peaks.features["Accepted Description"]
    return peaks


def xcms_header(grid: Grid) -> int | None:
    """The header of XCMS's peakTable, diffreport or feature definitions, with or without CAMERA's columns."""
    return grid.find_row("mz(med)?", "rt(med)?", "npeaks")


def read_xcms(grid: Grid, hints: Hints) -> Peaks:
    """Read a peak table. After `npeaks` comes one count per sample class, headed by the class's name."""
    table = Table.of_format(grid, xcms_header(grid))
    counts = _class_counts(table, hints)
    columns = sample_columns(table, hints, also=[*table.find(_XCMS), *counts])
    peaks = features_in_rows(table, columns, [table.names[column] for column in columns], None)
    names = table.frame([*table.find("name|feature(id)?"), *table.find("|rownames?|x")])
    labels = [column for _, column in names.items() if column.all() and not column.str.isdigit().all()]
    if labels:
        peaks.features.index = list(labels[0])
    return peaks


def _class_counts(table: Table, hints: Hints) -> list[int]:
    """Columns of whole numbers that never exceed `npeaks`. The one straight after it need only look like a count."""
    npeaks = table.find("npeaks")[0]
    others = np.setdiff1d(table.columns, table.find(_XCMS))
    in_sheet = set(best_match(hints.sheet, table.names)[1].values()) if hints.sheet is not None else set()
    complete = others[table.grid.tally(table.rows, others, axis=0)[1] == len(table.rows)]
    nearest = sorted((c for c in complete if table.names[c] not in in_sheet), key=lambda c: abs(c - npeaks))[:50]
    values = table.grid.numbers(table.rows, [npeaks, *nearest], quiet=True)
    return [
        int(column)
        for column, count in zip(nearest, values[:, 1:].T, strict=True)
        if (count % 1 == 0).all()
        and (count.max() < len(others) if column == npeaks + 1 else (count <= values[:, 0]).all())
        and (count.any() or not words.like_sample(table.names[column]) or column == npeaks + 1)
    ]


def profiler_header(grid: Grid) -> int | None:
    """The header of a Mass Profiler Professional entity list."""
    header = grid.find_row("compound", "(ms1)?compositespectrum|compoundalgo|alignmentvalue")
    return (
        grid.find_row("compound") if header is None and grid.find_row("technologymasshunter.*") is not None else header
    )


def read_profiler(grid: Grid, hints: Hints) -> Peaks:
    """Read an entity list, in which a raw abundance of 1 means that the compound was not found."""
    table = Table.of_format(grid, profiler_header(grid))
    suffixed = {"raw abundances": r"(.+?) *\(raw\)", "normalised abundances": r"(.+?) *\(normalized\)"}
    columns, ids = _measure(table, suffixed)
    normalised = bool(columns) and table.names[columns[0]].lower().endswith("(normalized)")
    skip = _per_file(table, "|".join(suffixed.values()), columns)
    if not columns:
        columns = sample_columns(table, hints, also=table.find(_PROFILER))
        ids = [table.names[column] for column in columns]
    peaks = features_in_rows(table, columns, ids, "compound", skip)
    if normalised:
        peaks.intensity_scale = "log2"
    elif np.nanmin(peaks.values, initial=np.inf) == 1:
        absent = peaks.values == 1
        peaks.values[absent] = np.nan
        grid.notes.add(f"{absent.sum()} abundances of 1, which Mass Profiler writes for not found, were read as gaps.")
    return peaks
