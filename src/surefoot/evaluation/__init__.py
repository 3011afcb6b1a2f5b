"""Task files, the runner and graders."""

import os

from surefoot.errors import InputError

if os.name != "posix":
    raise InputError("Evals need process groups and file locks that Windows lacks. Run them under WSL.")
