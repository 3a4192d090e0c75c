"""What the data code tells the user as it goes."""

import sys
from collections.abc import Collection


def say(text: str) -> None:
    """Print a note. A file's name in it may be invalid Unicode, or outside the console's alphabet."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def some(names: Collection[str]) -> str:
    """A list of names that is short enough for a message."""
    return ", ".join([*list(names)[:4], "..."] if len(names) > 5 else names)
