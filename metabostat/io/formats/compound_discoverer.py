"""The Compounds table of Thermo's Compound Discoverer."""

from metabostat.io.layouts.quantities import left_out, measure_columns
from metabostat.io.layouts.rows import features_in_rows
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source

_HEADER = (r"rtmin|calcmw|molecularweight", r"(norm|group)?area.*(raw|f\d+|ratio)|grouparea.+")
_MEASURES = {
    "areas": r"area: *(.+?)(?: *\(F\d+\))?",
    "normalised areas": r"norm\.? area: *(.+?)(?: *\(F\d+\))?",
    "group areas": r"group area: *(.+)",
}


def recognises(path: Location) -> bool:
    return bool(Source.of(path).with_header(*_HEADER))


def read(path: Location) -> Peaks:
    table = Source.of(path).table(*_HEADER)
    samples, ids = measure_columns(table, _MEASURES)
    if samples and table.names[samples[0]].lower().startswith("group"):
        table.grid.notes.add("Each sample is one of Compound Discoverer's groups, not an injection.", doubt=True)
    return features_in_rows(table, samples, "name", ids=ids, skip=left_out(table, r".+: .+(\(F\d+\)|\.raw)", samples))
