"""Few-shot image classification, thin enough to read beside the papers.

`analysis/`, `apply/`, `course/`, `viz/` and `cli/` are built on the core, which is all the rest.
The names below are imported on first use, so `import fslkit` does not load torch.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {  # `fslkit.NAME` -> the module that defines it
    "Classifier": "apply.classifier.estimator",
    "FslkitError": "errors",
    "Lesson": "course.lesson",
    "build": "models.registry",
    "compare": "analysis.comparison",
    "encode": "features",
    "evaluate": "evaluation",
    "list_pictures": "data.folders",
    "load_dataset": "data.datasets",
    "load_run": "runs",
    "map_scene": "apply.maps.job",
    "paired": "results",
    "sample_episodes": "data.episodes",
    "train": "training.trainer",
}
__all__ = list(_HOMES)


@contextmanager
def importing() -> Iterator[None]:
    """torch makes a million objects as it loads. Python would search them for garbage again and again."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fslkit' has no attribute {name!r}")
    with importing():
        return getattr(import_module(f"fslkit.{_HOMES[name]}"), name)
