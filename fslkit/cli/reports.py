"""The files that `evaluate`, `compare` and `ablate` write."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fslkit.errors import check_name
from fslkit.storage.outputs import check_apart, check_outputs, write_texts, writing

if TYPE_CHECKING:
    from fslkit.analysis.comparison import Comparison


class Reports(NamedTuple):
    table: Path | None
    figure: Path | None
    records: Path | None
    force: bool

    def check(self, inputs: Iterable[Path | None]) -> None:
        if self.table:
            check_name("--table ending", self.table.suffix.lower(), [".md", ".tex"])
        if self.figure:
            check_name("--figure ending", self.figure.suffix.lower(), [".png", ".svg", ".pdf"])
        files = [self.table, self.figure, self.records]
        check_apart(files, inputs)
        check_outputs(files, self.force)

    def write(self, comparison: "Comparison", copy: str) -> None:
        from fslkit.results import write_results

        print(comparison)
        if self.records:
            results = [result.named(result.facts["label"], copy) for result in comparison.results]
            write_results(self.records, results, self.force)
        self.write_table([comparison])
        if self.figure:
            import matplotlib

            matplotlib.use("agg")
            from fslkit.viz.style import use_style

            use_style()
            with writing(self.figure, self.force) as temporary:
                comparison.figure().savefig(temporary, bbox_inches="tight")

    def write_table(self, comparisons: Iterable["Comparison"]) -> None:
        if self.table:
            is_markdown = self.table.suffix.lower() == ".md"
            text = "\n\n".join(one.markdown() if is_markdown else one.latex() for one in comparisons)
            write_texts({self.table: f"{text}\n"}, self.table.parent, self.force)
