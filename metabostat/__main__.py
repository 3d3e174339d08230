"""`python -m metabostat`."""

import sys

from metabostat.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
