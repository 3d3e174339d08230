"""asari's preferred or full feature table. The samples follow its fixed columns."""

from metabostat.io.exports import samples_beside
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source

_HEADER = ("idnumber", "mz", "rtime")
_OWN = (
    r"idnumber|mz|rtime(leftbase|rightbase)?|parentmasstrackid|peakarea|cselectivity|goodnessfitting|snr"
    r"|detectioncounts"
)


def recognises(source: Source) -> bool:
    return bool(source.with_header(*_HEADER))


def read(source: Source) -> Peaks:
    table = source.table(*_HEADER)
    peaks = samples_beside(source, table, table.find(_OWN), "idnumber", by_layout=True)
    peaks.features["rt"] = peaks.features[table.names[table.find("rtime")[0]]]
    return peaks
