"""Run notebooks: check every input and every target, and only then start."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fslkit.course.notebook import (
    NotebookNode,
    find_notebook,
    has_tag,
    lessons,
    paper_notebooks,
    read_notebook,
)
from fslkit.course.parameters import Parameter, read_parameters
from fslkit.data.benchmarks.names import check_dataset
from fslkit.errors import LAST_SEED, FslkitError, check_name
from fslkit.profiles import get_profile
from fslkit.storage import shipped
from fslkit.storage.outputs import FORCED, check_apart, check_outputs, writing, written

STANDARD = ("dataset", "profile", "out")  # every lesson has these parameters, and they are text
# What the lessons' other parameters can be. A user's own notebook may mean something else by these names.
RANGES = {
    "seed": range(LAST_SEED + 1),
    "seeds": range(LAST_SEED + 1),
    "fine_tune": range(10**7),
    "bands": range(1, 2**16),
}
PATHS = ("support", "queries", "records", "runs", "method")
PAPER_FILES = r"table\d+\.(tex|md)|figure\d+(\.png|\.pdf|-.+\.json)|missing\.md"  # what a `Paper` writes


@dataclass(frozen=True)
class NotebookRun:
    source: Path
    notebook: NotebookNode
    values: dict[str, Any]  # the parameters that this run sets
    target: Path


def run_notebooks(
    names: Sequence[str], parameters: Mapping[str, str], out: Path, force: bool = False
) -> None:
    """Run each notebook, or every lesson and paper, into `out`. One that fails does not stop the rest."""
    out, every = out.expanduser(), [*lessons(), *paper_notebooks()]
    paths = {path.resolve(): path for path in [find_notebook(name) for name in names] or every}
    get_profile(parameters["profile"])
    check_dataset(parameters["dataset"])
    jobs = _plan(list(paths.values()), {"out": str(out.resolve()), **parameters}, out)
    check_apart([job.target for job in jobs], [*paths, *every])
    check_outputs([file for job in jobs for file in (job.target, *_lesson_files(job))], force)
    # A download or a faulty folder is met once, here. `auto` is for each lesson to decide.
    if parameters["dataset"] != "auto" and any("dataset" in job.values for job in jobs):
        from fslkit.data.datasets import load_dataset

        load_dataset(parameters["dataset"], parameters["profile"])
    if not names and parameters["profile"] == "quick":
        print(_expected_time(), flush=True)
    failures = []
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.source.stem}", flush=True)
        if not any(has_tag(cell, "parameters") for cell in job.notebook.cells):
            print("  It has no cell tagged `parameters`, so it runs as it is, with nothing set.", flush=True)
        started = time.monotonic()
        if failure := _run(job, force):
            failures.append(failure)
        else:
            print(f"  done in {time.monotonic() - started:.0f} s", flush=True)
    if failures:
        raise FslkitError("\n".join([*failures, f"What had finished is kept in {out} and in the cache."]))
    print(f"Figures and executed notebooks are in {out}.")


def parameters_of(path: Path, notebook: NotebookNode) -> dict[str, Parameter]:
    """What the first cell that is tagged `parameters` assigns."""
    cell = next((cell for cell in notebook.cells if has_tag(cell, "parameters")), None)
    try:
        return read_parameters(cell) if cell else {}
    except SyntaxError as error:
        raise FslkitError(
            f"Line {error.lineno} of the parameters cell in {path} is not Python: {error.msg}."
        ) from error


def _plan(paths: list[Path], given: dict[str, str], out: Path) -> list[NotebookRun]:
    jobs, known = [], list(STANDARD)
    for path in paths:
        notebook = read_notebook(path)
        language = notebook.metadata.get("kernelspec", {}).get("language", "python")
        if language.lower() != "python":
            raise FslkitError(f"{path} is written in {language}. Only Python notebooks can be run.")
        own = parameters_of(path, notebook)
        values = {
            name: text if name in STANDARD else own[name].convert(name, text)
            for name, text in given.items()
            if name in own
        }
        if any(has_tag(cell, "install") for cell in notebook.cells):  # a lesson, or a copy of one
            _check_lesson_values(values)
        jobs.append(NotebookRun(path, notebook, values, out / path.name))
        known += [name for name in own if name not in known]
    for name in given:
        if name not in known and not any(has_tag(c, "parameters") for j in jobs for c in j.notebook.cells):
            raise FslkitError(f"{paths[0]} has no cell tagged `parameters`, so -p cannot set {name}.")
        check_name("notebook parameter", name, known)
    return jobs


def _check_lesson_values(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if name in PATHS and value and not Path(value).expanduser().exists():
            raise FslkitError(f"{name} must be a folder or a file, and there is none at {value}.")
        if allowed := RANGES.get(name):
            for number in value if isinstance(value, list) else [value]:
                if type(number) is not int or number not in allowed:
                    limits = f"from {allowed[0]} to {allowed[-1]:,}"
                    raise FslkitError(f"{name} takes whole numbers {limits}, not {number!r}.")


def _lesson_files(job: NotebookRun) -> Iterator[Path]:
    """What the lesson wrote before, and the figures whose names its code has in quotes, up to any `{`."""
    code = "\n".join(cell.source for cell in job.notebook.cells if cell.cell_type == "code")
    starts = tuple(re.findall(r'"(\w+){', code))
    for name in re.findall(r'Lesson\(\s*"(\w+)"', code) if job.values.get("out") else []:
        folder = Path(job.values["out"], name)
        yield from (folder / file for file in written(folder))
        yield from (
            png for png in folder.glob("*.png") if f'"{png.stem}"' in code or png.stem.startswith(starts)
        )
    for name in re.findall(r'Paper\(\s*"(\w+)"', code) if job.values.get("out") else []:
        files = Path(job.values["out"], name).glob("*")
        yield from (file for file in files if re.fullmatch(PAPER_FILES, file.name))


def _expected_time() -> str:
    record = json.loads((shipped("figures") / "records" / "lesson-times.json").read_bytes())
    minutes = max(record[data]["together"]["seconds"] for data in ("real", "drawn")) / 60
    return (
        f"From an empty cache, the lessons took up to {minutes:.0f} minutes on our two CPU cores. "
        "The papers' notebooks add a little."
    )


def _run(job: NotebookRun, force: bool) -> str | None:
    """Returns what went wrong, if anything did. The target appears whole, or not at all."""
    import nbformat

    from fslkit.course.kernel import execute

    try:
        with writing(job.target, force) as temporary, patch.dict(os.environ, {FORCED: "1"} if force else {}):
            nbformat.write(_with_values(job), temporary)
            failure = execute(temporary)
            executed = read_notebook(temporary)
            recorded = json.loads(json.dumps(job.values, default=repr, skipkeys=True))
            executed.metadata.papermill.update(
                input_path=str(job.source), output_path=str(job.target), parameters=recorded
            )
            nbformat.write(executed, temporary)
    except FslkitError as error:
        return str(error)
    return failure


def _with_values(job: NotebookRun) -> NotebookNode:
    """The notebook with no outputs, and with a cell that sets the values after its parameters cell.

    papermill would add that cell too, but it reads parameters line by line, and writes a tuple as text.
    """
    import nbformat

    notebook = nbformat.from_dict(job.notebook)
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "injected-parameters")]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    if job.values:
        lines = ["# Parameters", *(f"{name} = {value!r}" for name, value in job.values.items())]
        injected = nbformat.v4.new_code_cell("\n".join(lines), metadata={"tags": ["injected-parameters"]})
        place = next(index for index, cell in enumerate(notebook.cells) if has_tag(cell, "parameters"))
        notebook.cells.insert(place + 1, injected)
    return notebook
