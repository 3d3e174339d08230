"""`metabostat doctor`."""

import metabostat as ms
from metabostat.cli.running import FAILED, Command, Given


def doctor(given: Given) -> int:
    """Show which R and R packages were found, and how to mend what is missing."""
    diagnosis = ms.r.doctor()
    print(repr(diagnosis))
    return 0 if diagnosis.ok else FAILED


COMMAND = Command(doctor, "", {})
