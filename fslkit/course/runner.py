"""Run notebooks through papermill, in this environment's Python."""

import ast
import json
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from fslkit.course.handout import lessons
from fslkit.data.datasets import load_dataset
from fslkit.errors import FslkitError, check_name
from fslkit.settings import convert
from fslkit.storage import shipped

STANDARD = ("dataset", "profile", "out")  # every lesson has these parameters
# Linux hands each large tensor's memory back to the system, and then pays to get it again. This keeps it.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "1000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}


class ThisPython(AsyncKernelManager):
    """Ignores installed kernelspecs, since a user's `python3` may be another environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        # Progress bars would litter the output, and tqdm's widget form cannot be switched off.
        text_bars = "import tqdm.auto; tqdm.auto.tqdm = tqdm.tqdm; del tqdm"
        # Sweeping torch's many objects for garbage takes seconds, on import and again on exit.
        fewer_sweeps = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)"
        start = f"--IPKernelApp.exec_lines={text_bars}; {fewer_sweeps}"
        quiet = get_kernel_dict(extra_arguments=["--IPKernelApp.log_level=ERROR", start])
        no_bars = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        return KernelSpec(**quiet, env=no_bars | REUSE_MEMORY)


def find_notebook(name: str) -> Path:
    """A path to a notebook, or a lesson by its number or name."""
    if name.endswith(".ipynb") and Path(name).is_file():
        return Path(name)
    known = {path.stem: path for path in lessons()}
    stem = {path.stem[:2]: path.stem for path in lessons()}.get(name.zfill(2), name.removesuffix(".ipynb"))
    check_name("notebook", stem, known)
    return known[stem]


def parameters_of(notebook: Path) -> dict[str, Any]:
    """The defaults in a notebook's `parameters` cell."""
    try:
        found = papermill.inspect_notebook(str(notebook))
        return {name: ast.literal_eval(parameter["default"]) for name, parameter in found.items()}
    except (ValueError, SyntaxError) as error:
        raise FslkitError(f"{notebook} must be a notebook whose parameters are plain values.") from error


def run_notebooks(names: Sequence[str], parameters: Mapping[str, str], out: Path) -> None:
    """Check everything first, then run each notebook. One that fails does not stop the rest."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    defaults = {path: parameters_of(path) for path in [find_notebook(name) for name in names] or lessons()}
    known = dict.fromkeys([*STANDARD, *(name for own in defaults.values() for name in own)])
    for name in parameters:
        check_name("notebook parameter", name, known)
    given = {"out": str(out.resolve()), **parameters}
    jobs = {
        path: {name: convert(name, value, own[name]) for name, value in given.items() if name in own}
        for path, own in defaults.items()
    }
    if any((out / path.name).resolve() == path.resolve() for path in jobs):
        raise FslkitError(f"Writing to {out} would overwrite the notebooks themselves. Choose another --out.")
    load_dataset(parameters["dataset"], parameters["profile"])
    out.mkdir(parents=True, exist_ok=True)
    if not names and parameters["profile"] == "quick":
        print(_expected_time(), flush=True)
    failures = []
    for number, (path, values) in enumerate(jobs.items(), 1):
        print(f"[{number}/{len(jobs)}] {path.stem}", flush=True)
        failures += _execute(path, values, out)
    if failures:
        raise FslkitError("\n".join([*failures, f"What had finished is kept in {out} and in the cache."]))
    print(f"Figures and executed notebooks are in {out}.")


def _expected_time() -> str:
    record = json.loads((shipped("figures") / "records" / "lesson-times.json").read_text(encoding="utf-8"))
    first, again = (sum(one["seconds"] for one in record[way].values()) / 60 for way in ("in-order", "again"))
    return f"On two CPU cores, expect about {first:.0f} minutes the first time and {again:.0f} after that."


def _execute(notebook: Path, values: dict[str, Any], out: Path) -> list[str]:
    """Run one notebook. Returns what went wrong, if anything did."""
    started = time.monotonic()
    try:
        papermill.execute_notebook(
            str(notebook),
            str(out / notebook.name),
            values,
            kernel_name="python3",
            kernel_manager_class=ThisPython,
            progress_bar={"desc": notebook.stem, "leave": False, "disable": None},
        )
    except papermill.PapermillExecutionError as error:
        cell = f"cell In [{error.exec_count}], which begins `{error.source.strip().splitlines()[0]}`"
        return [f"{notebook.name} failed in {cell}: {error.ename}: {error.evalue}"]
    except DeadKernelError:
        return [f"{notebook.name} lost its kernel, most likely for lack of memory."]
    print(f"  done in {time.monotonic() - started:.0f} s", flush=True)
    return []
