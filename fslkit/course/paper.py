"""What a paper's notebook needs: it shows each table and figure, saves it, and lists what is missing."""

import json
import textwrap

from IPython.display import Markdown, display
from matplotlib.figure import Figure

from fslkit.analysis.papers.exhibits import Drawing, Exhibit, Table
from fslkit.analysis.papers.missing import not_drawn, what_is_missing
from fslkit.analysis.papers.sources import Sources
from fslkit.analysis.sharing import folder_name
from fslkit.course.lesson import Lesson, display_figure
from fslkit.storage.outputs import write_texts, writing_all

LETTERS_AN_INCH = 16  # in a figure's notes


class Paper:
    def __init__(
        self, name: str, dataset: str, profile: str, out: str = "", runs: str = "", force: bool = False
    ) -> None:
        """Files go to `out`/`name`, if `out` is set. `runs` is a folder with the user's runs and records."""
        self.folder = Lesson(name, None, profile, out).folder
        self.sources, self.force = Sources(dataset, profile, runs), force
        self.exhibits: dict[str, Exhibit] = {}

    def table(self, table: Table) -> None:
        """Display it, and save it as LaTeX and Markdown."""
        self.exhibits[f"Table {table.number}"] = table
        self._write({f"table{table.number}.tex": table.latex(), f"table{table.number}.md": table.markdown()})
        display(Markdown(table.markdown()))

    def figure(self, drawing: Drawing) -> None:
        """Display it with its notes, and save it as PNG and PDF. With nothing to draw, say why."""
        title, name = f"Fig. {drawing.number}", f"figure{drawing.number}"
        self.exhibits[title] = drawing
        if drawing.figure is None:
            display(Markdown(not_drawn(title, drawing)))
            return
        _write_below(drawing.figure, [f"{title}. {drawing.caption}", *drawing.notes])
        if self.folder:
            targets = [self.folder / f"{name}.png", self.folder / f"{name}.pdf"]
            with writing_all(targets, self.folder, self.force) as temporaries:
                for temporary in temporaries:
                    drawing.figure.savefig(temporary, bbox_inches="tight")
        self._write(
            {f"{name}-{folder_name(key, None)}.json": json.dumps(one) for key, one in drawing.records.items()}
        )
        display_figure(drawing.figure, " ".join([f"{title}.", drawing.caption, *drawing.notes]))

    def list_missing(self) -> None:
        """Display the commands that would fill the gaps, and save them as missing.md."""
        text = what_is_missing(self.sources, self.exhibits)
        self._write({"missing.md": text})
        display(Markdown(text))

    def _write(self, texts: dict[str, str]) -> None:
        if self.folder and texts:
            write_texts({self.folder / name: text for name, text in texts.items()}, self.folder, self.force)


def _write_below(figure: Figure, notes: list[str]) -> None:
    width = int(LETTERS_AN_INCH * figure.get_figwidth())
    text = "\n".join(textwrap.fill(note, width) for note in notes)
    figure.text(0.01, -0.01, text, ha="left", va="top", size=8, color="0.25")
