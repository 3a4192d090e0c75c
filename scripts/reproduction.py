"""Write docs/reproduction.md from the committed result records."""

import pandas as pd

from fslkit.analysis import ledger
from fslkit.storage import shipped

PAGE = """# Reproduction

The papers' published accuracies beside ours: 5-way, on test classes, in percent, with 95% intervals over
episodes. `python scripts/reproduction.py` writes this page from the [records](../figures/records).

- **Ours are not the published recipe.** The `training` column gives each budget, and each cell is one seed.
  A shorter schedule that falls short refutes nothing.
- A star marks a partial copy of the dataset. The papers list no classes, so theirs may not be ours.
- The frozen columns are cosine prototypes with no training. `frozen-swin` is GRCD-Net's own backbone.
- GRCD-Net is transductive, and the other models are not.
- Where several records fit a cell, the one with the most training is shown, whatever its accuracy.
  Smoke runs never are.

[Our readings](readings.md) has the published recipes, the papers' slips, and the overlap with ImageNet.
[Lesson 11](../notebooks/11_reproduction.ipynb) measures Table 6: parameters, multiply-adds and time.

## Run a cell

```sh
fslkit reproduce grcd --dataset cub --out runs/grcd-cub
```

It trains with the published recipe, tests at 1 and 5 shots, and writes `results.json` in the run's folder.
For RR-Net's tables the model is `rrnet`, `bifrn`, `frn` or `protonet`, and `--set backbone=resnet12` gives
the second backbone.

## GRCD-Net, Tables 2 to 4

{grcd}

## RR-Net, Tables 1 and 2

{rrnet}

## Where each figure comes from

{provenance}
"""


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join("| " + " | ".join(row).replace("*", r"\*") + " |" for row in rows)


def page() -> str:
    results = ledger.records()
    provenance = ledger.provenance(results)
    return PAGE.format(
        grcd=markdown(ledger.comparison("GRCD-Net", results).drop(columns="method")),
        rrnet=markdown(ledger.comparison("RR-Net", results)),
        provenance=markdown(provenance.assign(command="`" + provenance.command + "`")),
    )


if __name__ == "__main__":
    (shipped("docs") / "reproduction.md").write_text(page(), encoding="utf-8")
