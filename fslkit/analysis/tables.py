"""Figures as they stand in a table, and tables as Markdown or LaTeX. A user's label stays text in both."""

import re
from dataclasses import dataclass

import pandas as pd

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Estimate:
    """A number with its 95% interval, which becomes text only when its table is shown."""

    value: float
    ci95: float
    partial: bool = False  # from a partial copy of the dataset, which a star marks
    difference: bool = False

    def __repr__(self) -> str:
        if self.difference:
            return f"{self.value:+.1f} ± {self.ci95:.1f}"
        return f"{self.value:.2f} ± {self.ci95:.2f}{'*' if self.partial else ''}"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def markdown(table: pd.DataFrame) -> str:
    head, *body = ([markdown_text(str(cell)) for cell in row] for row in [table.columns, *table.to_numpy()])
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def latex(table: pd.DataFrame) -> str:
    """A plain tabular, which needs no package."""
    head, *body = (
        " & ".join(latex_text(str(cell)) for cell in row) + r" \\"
        for row in [table.columns, *table.to_numpy()]
    )
    start = rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
