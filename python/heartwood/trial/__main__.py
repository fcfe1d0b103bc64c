"""Entry point of `python -m heartwood.trial`."""

import sys

from . import _command

if __name__ == "__main__":
    sys.exit(_command.main())
