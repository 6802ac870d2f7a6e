"""``python -m neuroharm``."""

import sys

from neuroharm.cli import main

if __name__ == "__main__":
    sys.exit(main())
