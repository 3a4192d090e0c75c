"""The manual, and the source files that it and the lessons link to, beside copies of the lessons."""

from pathlib import Path

from fslkit.course.links import relinked
from fslkit.storage import shipped

FOLDER = "manual"


class Manual:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # a path among the copies -> its text
        for page in sorted(shipped("docs").glob("*.md")):
            text = relinked(page.read_text(encoding="utf-8"), "docs", FOLDER, self.place)
            self.files[f"{FOLDER}/{page.name}"] = text

    def place(self, path: str) -> str | None:
        """Where a file of the kit lies among the copies, if it is one. Asking for a source file adds it."""
        folder, _, name = path.partition("/")
        if folder == "notebooks" and name.endswith(".ipynb"):
            return name
        if folder == "docs" and name:
            return f"{FOLDER}/{name}"
        if folder == "fslkit" and name.endswith(".py"):
            copy = f"{FOLDER}/source/{name}"
            self.files[copy] = (Path(__file__).parents[1] / name).read_text(encoding="utf-8")
            return copy
        return None
