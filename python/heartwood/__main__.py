"""`python -m heartwood`: the `heartwood` command, for when it is not on PATH."""

import os
import sys

from heartwood._command import executable
from heartwood._error import HeartwoodError

if __name__ == "__main__":
    try:
        os.execv(executable(), ["heartwood", *sys.argv[1:]])
    except HeartwoodError as error:
        sys.exit(f"error: {error.message} [{error.code}]\n\nhint: {error.hint}")
