"""Few-shot image classification, thin enough to read beside the papers.

The names below are imported on first use, so that `import fslkit` does not load torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Classifier": "classifier",
    "FslkitError": "errors",
    "Lesson": "lesson",
    "build": "models.registry",
    "encode": "features",
    "evaluate": "evaluation",
    "list_pictures": "data.folders",
    "load_dataset": "data.datasets",
    "load_run": "runs",
    "paired": "results",
    "sample_episodes": "data.episodes",
    "train": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fslkit' has no attribute {name!r}")
    return getattr(import_module(f"fslkit.{_HOMES[name]}"), name)
