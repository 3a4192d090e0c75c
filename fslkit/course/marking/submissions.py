"""A download of the students' work -> a copy of each student's files, and the assignments among them."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fslkit.course.marking.rubric import Rubric, defined_names
from fslkit.course.notebook import read_notebook
from fslkit.errors import FslkitError
from fslkit.storage.archives import unpacked

# In a flat download, a file's name starts with its owner, up to a number or a date: `ann_11_901_A2.ipynb`.
OWNER = re.compile(r"(.+?_\d[\d-]*)_")
ZIPS_IN_ZIPS = 2


class Student(NamedTuple):
    name: str
    folder: Path
    notebooks: dict[str, list[Path]]  # by the assignment's name
    notes: list[str]  # about files that were not used


def read_students(download: Path, scratch: Path, rubrics: list[Rubric]) -> list[Student]:
    """The students' files are copied to `scratch`, so their code can change nothing that was handed in."""
    root = scratch / "download"
    _copy(download if download.is_dir() else unpacked(download), root, ZIPS_IN_ZIPS)
    if len(entries := list(root.iterdir())) == 1 and entries[0].is_dir():
        was_zipped = download.is_file() or _is_zip(entries[0])
        if was_zipped and (entries[0].name == download.stem or _has_twins(entries, rubrics)):
            root = entries[0]  # the whole class, in one more folder
    folders = [path for path in sorted(root.iterdir()) if path.is_dir() and not _is_zip(path)]
    students = [_student(folder.name, folder, rubrics) for folder in folders]
    for name, files in _by_owner(sorted(set(root.iterdir()) - set(folders)), rubrics):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for file in files:
            file.rename(folder / file.name)
        students.append(_student(name, folder, rubrics))
        _restore_names(folder)
    return sorted(students, key=lambda student: student.name)


def _copy(source: Path, target: Path, zips: int) -> None:
    """Without hidden files. A zip with notebooks in it becomes a folder of the same name."""
    if zips and _is_zip(source) and source.is_file():
        with suppress(FslkitError):  # it is then copied as it is, and gets a note
            inside = unpacked(source)
            if any(_is_notebook(file) or _is_zip(file) for file in inside.rglob("*")):
                source, zips = inside, zips - 1
    if source.is_dir():
        target.mkdir()
        for entry in source.iterdir():
            if not entry.name.startswith((".", "__MACOSX")):
                _copy(entry, target / entry.name, zips)
    elif source.is_file():
        shutil.copyfile(source, target)


def _by_owner(loose: list[Path], rubrics: list[Rubric]) -> Iterator[tuple[str, list[Path]]]:
    """Files that are in no student's folder. Where the name shows no owner, a notebook or zip is its own."""
    owned: dict[str, list[Path]] = {}
    for file in loose:
        if owner := OWNER.match(file.name):
            owned.setdefault(owner[1], []).append(file)
        elif _is_notebook(file) or _is_zip(file):
            owned.setdefault(file.stem, []).append(file)
    for name, files in owned.items():
        if len(files) > 1 and _has_twins(files, rubrics):  # such as `task_2_ann` and `task_2_bob`
            yield from ((file.stem, [file]) for file in files if _is_notebook(file) or _is_zip(file))
        else:
            yield name, files


def _restore_names(folder: Path) -> None:
    """Give `ann_11_902_tools-1.py` the name that the student's code calls it by, such as `tools.py`."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file()]
    texts = [_text(file) for file in files if _is_notebook(file)]
    texts += [file.read_text(encoding="utf-8", errors="replace") for file in files if file.suffix == ".py"]
    code = "\n".join(texts)
    used = {f"{module}.py" for module in re.findall(r"\b(?:import|from) +(\w+)", code)}
    used |= set(re.findall(r"[\w-]+\.\w+", code))
    for file in files:
        endings = [file.name[mark.end() :] for mark in re.finditer("_", file.name)]
        endings += [re.sub(r"-\d+(?=\.\w+$)", "", ending) for ending in endings]  # handed in a second time
        if names := used.intersection(endings):
            shutil.copyfile(file, folder / max(names, key=len))


def _student(name: str, folder: Path, rubrics: list[Rubric]) -> Student:
    files = _files([folder])
    notebooks = _by_assignment(files, rubrics)
    used = {path for paths in notebooks.values() for path in paths}
    unused = [file for file in files if file not in used and (_is_notebook(file) or not used)]
    return Student(name, folder, notebooks, [_why_unused(file) for file in unused[:5]])


def _by_assignment(files: list[Path], rubrics: list[Rubric]) -> dict[str, list[Path]]:
    """A notebook is known by its title, since files get renamed, or else by most of the answers' names."""
    texts = {file: _text(file) for file in files if _is_notebook(file)}
    found = {}
    for rubric in rubrics:
        paths = [path for path, text in texts.items() if rubric.title in text]
        if not paths:
            asked = set(rubric.answers)
            paths = [
                one for one, text in texts.items() if len(asked & {*defined_names(text)}) > len(asked) / 2
            ]
        if paths:
            found[rubric.name] = paths
    return found


def _has_twins(paths: list[Path], rubrics: list[Rubric]) -> bool:
    """Is any assignment here twice?"""
    return any(len(found) > 1 for found in _by_assignment(_files(paths), rubrics).values())


def _why_unused(file: Path) -> str:
    try:
        if _is_zip(file):
            unpacked(file)
        elif _is_notebook(file):
            read_notebook(file)
    except FslkitError as error:
        return str(error).replace(str(file), file.name).rstrip(".")
    return f"{file.name} is no assignment"


def _files(paths: list[Path]) -> list[Path]:
    return sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())


def _text(notebook: Path) -> str:
    try:
        return "\n".join(cell.source for cell in read_notebook(notebook).cells)
    except FslkitError:
        return ""


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"
