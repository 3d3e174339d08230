"""Any table with several columns for each sample, such as "S1 Area", "S1 Height" and "S1 RT"."""

from metabostat.core.errors import InputError
from metabostat.io import vocabulary as words
from metabostat.io.layouts.pivoted import has_amount, pivoted_samples, quantities_of, read_pivoted
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source
from metabostat.io.table import Table


def recognises(path: Location) -> bool:
    source = Source.of(path)
    if source.options.orientation == "samples_in_rows" or not source.with_header(".+(area|height|intensity)")[:1]:
        return False
    names = [name.strip() for name in source.candidates()[0].top[0][1]]
    samples = pivoted_samples(names)
    # Where the headings are compounds, and the first column samples, it is a plain table.
    if (
        len(samples) < 2
        or words.is_named(names[0], words.SAMPLE_ID)
        or 2 * sum(map(words.like_feature, samples)) > len(samples)
    ):
        return False
    quantities = quantities_of(names, samples)
    return len(quantities) > 1 and has_amount(quantities)


def read(path: Location) -> Peaks:
    source = Source.of(path)
    table = Table(source.grid())
    if not pivoted_samples(table.names):
        raise InputError(f'{table.grid.name} has no headings such as "S1 Area". Leave format= out to recognise it.')
    return read_pivoted(table, f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|id")[0]
