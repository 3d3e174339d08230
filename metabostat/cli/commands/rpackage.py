"""`metabostat rpackage`."""

from metabostat.cli.options import Option
from metabostat.cli.running import Command, Given


def rpackage(given: Given) -> int:
    """Install the R package, which then uses this Python."""
    from metabostat.r.installing import install_package

    print(install_package(**given), end="")
    return 0


LIBRARY = Option("library", "FOLDER", "the R library to install into; by default, the first of .libPaths()")
COMMAND = Command(rpackage, "[--library FOLDER]", {"options": [LIBRARY]})
