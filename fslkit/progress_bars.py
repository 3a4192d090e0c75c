"""Progress bars. In a notebook, tqdm's own is a widget, which leaves an error behind in the saved file."""

import io
import sys
from typing import Any

from tqdm import tqdm as TerminalBar

IN_NOTEBOOK = "ipykernel" in sys.modules
UNATTENDED = "FSLKIT_UNATTENDED"  # set in the kernels of `fslkit run`, where nobody can move a slider


class NotebookBar(TerminalBar):
    """One line of text that is rewritten in place, and that is empty once the work is done."""

    line = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"file": io.StringIO(), "ncols": 90, "ascii": False})

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        from IPython.display import display

        text = str(self) if msg is None else msg
        content = {"text/plain": text} if text else {}
        if self.line is None:
            self.line = display(content, raw=True, display_id=True)
        else:
            self.line.update(content, raw=True)
        return True


class LogBar(TerminalBar):
    """A bar that draws nothing where the output is redirected to a file."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | ({} if is_watched() else {"disable": True}))


def is_watched() -> bool:
    """Does the output go to a notebook or a terminal?"""
    return IN_NOTEBOOK or (sys.stderr is not None and sys.stderr.isatty())


tqdm = NotebookBar if IN_NOTEBOOK else LogBar
