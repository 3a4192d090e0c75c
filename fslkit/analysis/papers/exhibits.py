"""A paper's table or figure, with its notes and the commands for what it lacks."""

from dataclasses import dataclass, field
from string import Template
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fslkit.analysis import ledger, tables
from fslkit.analysis.effects import Effect
from fslkit.analysis.papers.names import title_of
from fslkit.results import Result

LABELS = 3  # the columns that say what a row is
# Within a document LaTeX disables \documentclass and \usepackage alike, which is what the \ifx asks.
LATEX = Template(r"""% Compile this file by itself, or \input it. With graphicx, a wide table shrinks to fit.
\ifx\documentclass\usepackage \def\fslkitend{}\else
  \documentclass{article}\usepackage{graphicx}\usepackage[margin=2cm]{geometry}
  \begin{document}\setcounter{table}{$before}\def\fslkitend{\end{document}}\fi
\begin{table}[htbp]
\providecommand{\resizebox}[3]{#3}
\caption{$caption}
\smallskip\centering\small
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
$tabular}
\par\smallskip\raggedright\scriptsize
$notes
\end{table}
\fslkitend
""")


@dataclass
class Exhibit:
    number: int  # the paper's own
    caption: str
    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # commands
    shown: list[Result] = field(default_factory=list)

    def note(self, text: str) -> int:
        """Add a note unless it is there, and return its number."""
        if text not in self.notes:
            self.notes.append(text)
        return self.notes.index(text) + 1


@dataclass
class Drawing(Exhibit):
    figure: Figure | None = None  # None if there is nothing to draw it from
    records: dict[str, Any] = field(default_factory=dict)  # dataset -> the points, if they are worth keeping


@dataclass
class Table(Exhibit):
    heads: list[tuple[str, str]] = field(default_factory=list)  # each column's upper and lower head
    rows: list[list[str]] = field(default_factory=list)

    def cell(self, seeds: list[Result]) -> str:
        """The mean of one experiment's runs, with the number of a note on their budget and their data."""
        if not seeds:
            return ledger.NOT_RUN
        self.shown += seeds
        first, mean = seeds[0], Effect.of(np.stack([one.accuracies for one in seeds]))
        starred = not first.on_original_data or first.facts.get("thinned", False)
        return f"{tables.Estimate.of(mean.mean, mean.episodes, starred)} ({self.note(provenance(seeds))})"

    def markdown(self) -> str:
        caption = f"**Table {self.number}.** {tables.markdown_text(self.caption)}"
        return (
            "\n\n".join([caption, tables.markdown(self._frame()), *map(tables.markdown_text, self._notes())])
            + "\n"
        )

    def latex(self) -> str:
        return LATEX.substitute(
            before=self.number - 1,
            caption=tables.latex_text(self.caption),
            tabular=tables.latex(self._frame(), LABELS),
            notes="\\par\n".join(map(tables.latex_text, self._notes())),
        )

    def _frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=pd.MultiIndex.from_tuples(self.heads))

    def _notes(self) -> list[str]:
        key = (
            "± is a 95% interval over episodes. A dash: not published. "
            "A star: not known to be from all of the benchmark's original files."
        )
        return [key, *(f"({number}) {text}" for number, text in enumerate(self.notes, 1))]


def provenance(seeds: list[Result]) -> str:
    """In words: the budget, the copy of the data, and the test."""
    first, facts = seeds[0], seeds[0].facts
    training = [ledger.budget(first).partition("; kept")[0]]
    if "training" in facts:
        numbers = ", ".join(str(one.facts["training"]["seed"]) for one in seeds)
        training.append(f"the mean of seeds {numbers}" if len(seeds) > 1 else f"seed {numbers}")
    training += dict.fromkeys(note for one in seeds for note in one.notes)
    data = [ledger.copy_of(first), *([] if facts["split_confirmed"] else ["class list unconfirmed"])]
    smoke = " This is the smoke profile, whose numbers mean nothing." if facts["profile"] == "smoke" else ""
    return (
        f"{title_of(facts['dataset'])}. Training: {'; '.join(training)}. Copy: {', '.join(data)}. "
        f"Test: {facts['episodes']} {facts['query']}-query episodes of {facts['images']} pictures.{smoke}"
    )
