"""Few-shot image classification, thin enough to read beside the papers.

`analysis/`, `apply/`, `course/`, `viz/` and `cli/` are built on the core, which is all the rest.
The names below are imported on first use, so `import fslkit` does not load torch.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

__version__ = "0.3.0"

_HOMES = {  # `fslkit.NAME` -> the module that defines it
    "Classifier": "apply.classifier",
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
_MODULES = {  # short names for the modules that the lessons import
    f"fslkit.{name}": f"fslkit.analysis.{name}"
    for name in ("ablations", "background", "embeddings", "inspection", "ledger", "saliency")
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fslkit' has no attribute {name!r}")
    return getattr(import_module(f"fslkit.{_HOMES[name]}"), name)


class _ShortNames:
    """Lets `import` find the names in `_MODULES`. It gives the module itself, and not a copy."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MODULES[module.__name__])


sys.meta_path.append(_ShortNames())
