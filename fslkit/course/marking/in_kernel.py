"""The only part of the marking that runs inside the student's kernel."""

import random
import sys
from typing import Any

import numpy as np
from IPython import get_ipython

# The tests have variables of their own, so a student's `import random` or `truth = ...` cannot break them.
VARIABLES: dict[str, Any] = {}


def ignore_exit() -> None:
    """A student who ran `exit()` got a new kernel, and went on."""
    get_ipython().ask_exit = lambda: None


def run_test(setup: str, answers: list[str], test: str) -> None:
    """Run a test on the student's functions as they are now. A failure is an exception."""
    exec(setup, VARIABLES)
    theirs = get_ipython().user_ns
    VARIABLES.update({name: theirs[name] for name in answers if name in theirs})
    random.seed(0)  # so that marking again gives the same marks
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    exec(test, VARIABLES)
