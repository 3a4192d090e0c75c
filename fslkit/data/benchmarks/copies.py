"""Which copy of a benchmark a folder holds. Many on the web are cropped or resized, and do not say so."""

from pathlib import Path

from fslkit.errors import FslkitError
from fslkit.storage import atomic

ORIGINAL = "the original files"  # a download that passed its checksum, or a copy that its owner vouches for
NOTE = ".copy.txt"


def described_copy(folder: Path) -> str:
    """The words that describe a benchmark's folder, or "" if nobody has said what it holds."""
    note = folder / NOTE
    return " ".join(note.read_text("utf-8-sig", errors="replace").split()) if note.is_file() else ""


def describe_copy(folder: Path, words: str) -> None:
    try:
        with atomic(folder / NOTE) as temporary:
            temporary.write_text(f"{words}\n", encoding="utf-8")
    except OSError as error:
        raise FslkitError(f"Cannot write in {folder}. Give --copy to `fslkit evaluate` instead.") from error
