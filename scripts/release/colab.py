"""Try the kit on Colab's package versions, which are in colab-versions.txt.

python3.13 scripts/release/colab.py [LESSON...]
    builds an environment of them all, installs the wheel by a lone notebook's first cell, and runs the
    lessons at smoke
.venv/bin/python scripts/release/colab.py --overlay
    lays only Colab's Jupyter packages and timm over this environment, for a moment, and runs two lessons
    and a few tests
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
VERSIONS = ROOT / "scripts" / "release" / "colab-versions.txt"
PINS = dict(line.split("==") for line in VERSIONS.read_text(encoding="utf-8").splitlines() if line[0] != "#")
OVERLAID = {  # package -> its module
    "ipython": "IPython",
    **{name: name for name in ("ipykernel", "ipywidgets", "jupyter_client", "nbclient", "traitlets", "timm")},
}
OLD_NEEDS = ["backcall", "decorator", "entrypoints", "ipython-genutils", "nest-asyncio", "pickleshare"]
FIRST_LESSON = ROOT / "notebooks" / "01_episodes.ipynb"
Cell = dict[str, Any]


def run(*command: object, folder: Path = ROOT) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words, cwd=folder).returncode:
        sys.exit(f"Failed: {' '.join(words)}")


def code(source: str) -> Cell:
    return {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}


def run_alone(python: Path, cells: list[Cell], folder: Path) -> dict[str, Any]:
    """Run cells as a notebook in `folder`, in a kernel of `python`, and return it with its outputs."""
    check = [
        f"import {module}; assert {module}.__version__ == {PINS[name]!r}, {module}.__version__"
        for name, module in OVERLAID.items()
    ]
    cells = [cell | {"id": str(index)} for index, cell in enumerate([*cells, code("\n".join(check))])]
    file = folder / "lesson.ipynb"
    folder.mkdir(exist_ok=True)
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    file.write_text(json.dumps(notebook), encoding="utf-8")
    execute = "from nbclient.cli import main; main()"  # -P: the folder's files are for the kernel alone
    run(python, "-P", "-c", execute, "--inplace", file.name, folder=folder)
    return json.loads(file.read_text(encoding="utf-8"))


def first_lesson(source: object, dataset: str) -> list[Cell]:
    """Its code, as a student would set it: SOURCE filled in, and no `out`, so that its slider shows."""
    cells = []
    for cell in json.loads(FIRST_LESSON.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            cells.append(code("".join(cell["source"]).replace('SOURCE = ""', f"SOURCE = {str(source)!r}")))
        if "parameters" in cell["metadata"].get("tags", []):
            cells.append(code(f"dataset, profile = {dataset!r}, 'smoke'"))
    return cells


def check_displays(notebook: dict[str, Any]) -> None:
    """A slider hides its errors, so look at what it drew."""
    outputs = [output for cell in notebook["cells"] for output in cell["outputs"]]
    state = notebook["metadata"]["widgets"]["application/vnd.jupyter.widget-state+json"]["state"]
    drawn = [output for widget in state.values() for output in widget["state"].get("outputs", [])]
    for place, found in {"the lesson": outputs, "its slider": drawn}.items():
        if not any("image/png" in output.get("data", {}) for output in found):
            sys.exit(f"No figure was displayed by {place}: {found}")
    print("Lesson 1 ran alone, and displayed its figures and its slider.", flush=True)


def run_lessons(python: Path, lessons: list[str], dataset: str, folder: Path) -> None:
    options = ["--dataset", dataset, "--profile", "smoke", "--out", ROOT / "out" / "colab"]
    run(python, "-m", "fslkit", "run", *lessons, *options, folder=folder)


def changed_pins(python: Path) -> list[str]:
    listed = subprocess.check_output([python, "-m", "pip", "list", "--format=json"], cwd=python.parent)
    found = {one["name"].lower().replace("_", "-"): one["version"] for one in json.loads(listed)}
    versions = {name: found.get(name.replace("_", "-"), "missing") for name in PINS}
    return [f"{name} is {has}, not {PINS[name]}" for name, has in versions.items() if has != PINS[name]]


def whole(environment: Path, lessons: list[str], dataset: str, scratch: Path) -> None:
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        if sys.version_info[:2] != (3, 13):
            sys.exit("Colab has Python 3.13: start this script with it.")
        if environment.exists() and any(environment.iterdir()):
            sys.exit(f"{environment} holds something else. Choose another --env.")
        run(sys.executable, "-m", "venv", environment)
    if not subprocess.check_output([python, "--version"], text=True).startswith("Python 3.13."):
        sys.exit(f"{environment} is not of Python 3.13. Choose another --env.")
    pip = [python, "-m", "pip", "--quiet"]
    if changed_pins(python):
        run(*pip, "install", "--requirement", VERSIONS)
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
    (wheel,) = scratch.glob("fslkit-*.whl")
    cells = first_lesson(wheel, dataset)
    from_wheel = code("import fslkit, sys; assert fslkit.__file__.startswith(sys.prefix), fslkit.__file__")

    run(*pip, "--quiet", "uninstall", "--yes", "fslkit", folder=scratch)
    run("git", "clone", "--quiet", ROOT, scratch / "cloned" / "fslkit")  # it imports, as an empty package
    run_alone(python, [code("import fslkit"), cells[0], from_wheel], scratch / "cloned")
    print("The first cell installed the wheel beside a clone.", flush=True)

    run(*pip, "uninstall", "--yes", "fslkit", folder=scratch)
    check_displays(run_alone(python, [*cells, from_wheel], scratch / "alone"))
    if changed := changed_pins(python):
        sys.exit(f"Installing fslkit replaced Colab's packages: {'; '.join(changed)}.")
    print(f"All {len(PINS)} of Colab's packages were kept.", flush=True)
    run_lessons(python, lessons, dataset, scratch)


def overlay(dataset: str, scratch: Path) -> None:
    python, packages = Path(sys.executable), scratch / "packages"
    pins = [f"{name}=={PINS[name]}" for name in OVERLAID]
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages, *pins, *OLD_NEEDS)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(packages), str(ROOT)])
    check_displays(run_alone(python, first_lesson("", dataset), scratch / "alone"))
    run_lessons(python, ["02"], dataset, scratch)
    run(python, "-m", "pytest", "-q", "tests/course/test_lesson.py", "tests/models/test_timm_versions.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help="such as 02. By default, all.")
    parser.add_argument("--dataset", default="auto")
    parser.add_argument("--env", type=Path, default=ROOT / ".venv-colab", help="made once, and then reused")
    parser.add_argument("--overlay", action="store_true")
    options = parser.parse_args()
    if options.overlay and options.lessons:
        parser.error("--overlay chooses its own lessons")
    # The commands run in other folders, and must see neither the checkout nor the user's own kernels.
    dataset = str(Path(options.dataset).resolve()) if Path(options.dataset).is_dir() else options.dataset
    for name in ("FSLKIT_DATA", "FSLKIT_CACHE"):
        if os.environ.get(name):
            os.environ[name] = str(Path(os.environ[name]).expanduser().resolve())
    for name in ("PYTHONPATH", "JUPYTER_PATH"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        os.environ |= {"JUPYTER_DATA_DIR": str(scratch / "jupyter"), "IPYTHONDIR": str(scratch / "ipython")}
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # an old ipykernel warns about its debugger
        if options.overlay:
            overlay(dataset, scratch)
        else:
            whole(options.env.resolve(), options.lessons, dataset, scratch)


if __name__ == "__main__":
    main()
