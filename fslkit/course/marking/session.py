"""A kernel that runs one cell at a time, and says how each ended."""

import logging
import os
import subprocess
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

from fslkit.course.kernel import ThisPython
from fslkit.storage import cache_dir, data_dir

SECONDS_A_CELL = 300
SECONDS_TO_STOP = 30  # for a cell that has been interrupted
TOO_SLOW = "CellTimeoutError"
ENVIRONMENT = {
    "NBGRADER_EXECUTION": "autograde",  # the assignments then skip their long experiments
    "PIP_DRY_RUN": "1",  # one student's `pip install` must not change the packages for the next
    "PIP_NO_INDEX": "1",
}


class Error(NamedTuple):
    kind: str
    message: str

    def __str__(self) -> str:
        return textwrap.shorten(f"{self.kind}: {self.message}", 160, placeholder=" ...").rstrip(":.")


class KernelLost(Exception):
    """No more cells can be run. The message says why."""


class Session(NotebookClient):
    def output(self, *arguments: Any, **named: Any) -> None:
        """Outputs are dropped, or a loop that prints would fill the memory."""

    def run(self, code: str) -> Error | None:
        error = self._run(code, SECONDS_A_CELL)
        if error and error.kind == TOO_SLOW and self._run("pass", SECONDS_TO_STOP):
            raise KernelLost("the kernel hung")
        return error

    def _run(self, code: str, seconds: int) -> Error | None:
        self.timeout = seconds
        self.error_on_timeout = {"ename": TOO_SLOW, "evalue": f"stopped after {seconds} s", "traceback": []}
        self.nb.cells = [nbformat.v4.new_code_cell(code)]
        replies = []
        self.on_cell_error = lambda execute_reply, **_: replies.append(execute_reply["content"])
        try:
            self.execute_cell(self.nb.cells[0], 0)
        except DeadKernelError as error:
            raise KernelLost("the kernel died") from error
        return Error(replies[0]["ename"], replies[0]["evalue"]) if replies else None


@contextmanager
def new_session(folder: Path) -> Iterator[Session]:
    """A fresh kernel, which works in this folder."""
    session = Session(
        nbformat.v4.new_notebook(),
        kernel_name="python3",
        kernel_manager_class=ThisPython,
        interrupt_on_timeout=True,
        shutdown_kernel="immediate",
        allow_errors=True,  # or the kernel would skip a cell that arrives just after an error
        log=logging.Logger("marking", logging.CRITICAL),  # the table's notes say what went wrong
    )
    folders = {"FSLKIT_DATA": str(data_dir()), "FSLKIT_CACHE": str(cache_dir())}  # they may be relative
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with session.setup_kernel(cwd=str(folder), env=os.environ | folders | ENVIRONMENT, **silent):
        session.run("from fslkit.course.marking.in_kernel import ignore_exit; ignore_exit()")
        yield session
