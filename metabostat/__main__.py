"""`python -m metabostat`."""

import sys

from metabostat.cli import main

if __name__ == "__main__":
    sys.exit(main())
