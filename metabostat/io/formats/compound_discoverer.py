"""The Compounds table of Thermo's Compound Discoverer."""

from metabostat.io.exports import features_in_rows, left_out, measure_columns
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source

_HEADER = (r"rtmin|calcmw|molecularweight", r"(norm|group)?area.*(raw|f\d+|ratio)|grouparea.+")
_MEASURES = {
    "areas": r"area: *(.+?)(?: *\(F\d+\))?",
    "normalised areas": r"norm\.? area: *(.+?)(?: *\(F\d+\))?",
    "group areas": r"group area: *(.+)",
}


def recognises(source: Source) -> bool:
    return bool(source.with_header(*_HEADER))


def read(source: Source) -> Peaks:
    table = source.table(*_HEADER)
    samples, ids = measure_columns(table, _MEASURES)
    if samples and table.names[samples[0]].lower().startswith("group"):
        table.grid.notes.add("Each sample is one of Compound Discoverer's groups, not an injection.", doubt=True)
    return features_in_rows(table, samples, "name", ids=ids, skip=left_out(table, r".+: .+(\(F\d+\)|\.raw)", samples))
