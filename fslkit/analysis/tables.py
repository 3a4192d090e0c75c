"""Figures as they stand in a table, and tables as Markdown or LaTeX. A user's label stays text in both."""

import re
from itertools import groupby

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
    "×": r"$\times$",
}


class Estimate(str):
    """A table's cell, such as 66.22 ± 0.46, that keeps its numbers. Its table must have dtype=object."""

    value: float
    ci95: float
    starred: bool  # is its data anything but all of the original files? A star marks that.

    @classmethod
    def of(cls, value: float, ci95: float, starred: bool = False) -> "Estimate":
        cell = cls(f"{value:.2f} ± {ci95:.2f}{'*' if starred else ''}")
        cell.value, cell.ci95, cell.starred = value, ci95, starred
        return cell


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def markdown(table: pd.DataFrame) -> str:
    """Markdown has one line of heads, so a head with two levels is joined."""
    heads = [" ".join(head) if isinstance(head, tuple) else head for head in table.columns]
    head, *body = ([markdown_text(str(cell)) for cell in row] for row in [heads, *table.to_numpy()])
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def latex(table: pd.DataFrame, labels: int = 1) -> str:
    """A plain tabular, which needs no package. The first `labels` columns are set to the left."""
    head, *body = (
        " & ".join(latex_text(str(cell)) for cell in row) + r" \\"
        for row in [table.columns.get_level_values(-1), *table.to_numpy()]
    )
    if table.columns.nlevels == 2:
        spans = [(len(list(same)), text) for text, same in groupby(table.columns.get_level_values(0))]
        above = " & ".join(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(text)}}}" for width, text in spans)
        head = above + r" \\" + "\n" + head
    start = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (table.shape[1] - labels)}}}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
