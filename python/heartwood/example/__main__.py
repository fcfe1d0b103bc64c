"""Entry point of `python -m heartwood.example`."""

import sys

from . import _command

if __name__ == "__main__":
    sys.exit(_command.main())
