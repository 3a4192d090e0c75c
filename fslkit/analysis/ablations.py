"""An ablation is a comparison of the variants in one of the `GRIDS`."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from fslkit.analysis.comparison import compare
from fslkit.analysis.effects import Effect, accuracies, by_variant, differences
from fslkit.analysis.grids import GRIDS, grid_variants
from fslkit.data.datasets import Dataset
from fslkit.results import Result

__all__ = ["GRIDS", "Effect", "ablate", "accuracies", "by_variant", "effects"]


def ablate(
    grid: str,
    data: Dataset,
    variants: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    shots: Sequence[int] = (1, 5),
    **changes: Any,
) -> list[Result]:
    """`compare` the grid's variants, all by default."""
    return compare(grid_variants(grid, variants, changes), data, seeds, shots, **changes).results


def effects(grid: str, results: Iterable[Result], shot: int = 1) -> pd.DataFrame:
    """The grid's differences, paired by episode and by training seed."""
    return differences(results, {name: variant.against for name, variant in GRIDS[grid].items()}, shot)
