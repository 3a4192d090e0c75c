"""Execute one notebook through papermill, in this environment's Python."""

import logging
import os
from pathlib import Path

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from fslkit.progress_bars import UNATTENDED


class ThisPython(AsyncKernelManager):
    """Ignores installed kernelspecs, since a user's `python3` may be another environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or Colab's ipykernel warns about its debugger
        from ipykernel.kernelspec import get_kernel_dict

        # Progress bars would litter the output, and tqdm's widget form cannot be switched off.
        text_bars = "import tqdm.auto; tqdm.auto.tqdm = tqdm.tqdm; del tqdm"
        # Sweeping torch's many objects for garbage takes seconds on exit.
        start = f"--IPKernelApp.exec_lines={text_bars}; import atexit, gc; atexit.register(gc.freeze)"
        # The kernel would log an error whenever the signal that stops it arrives early.
        quiet = get_kernel_dict(extra_arguments=["--IPKernelApp.log_level=CRITICAL", start])
        no_bars = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", UNATTENDED: "1"}
        return KernelSpec(**quiet, env=no_bars)


def execute(file: Path) -> str | None:
    """Run a notebook, and put its outputs in the same file. Returns what went wrong, if anything did."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    path = str(file.absolute()).replace("{", "{{").replace("}", "}}")  # papermill takes it as a template
    try:
        papermill.execute_notebook(
            path,
            path,
            kernel_name="python3",
            kernel_manager_class=ThisPython,
            progress_bar={"desc": file.stem, "leave": False, "disable": None},
        )
    except papermill.PapermillExecutionError as error:
        cell = f"cell In [{error.exec_count}], which begins `{error.source.strip().splitlines()[0]}`"
        return f"{file.name} failed in {cell}: {error.ename}: {error.evalue}"
    except DeadKernelError:
        return f"{file.name} lost its kernel, most likely for lack of memory."
    return None
