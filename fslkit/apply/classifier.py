"""Label your own pictures from a few examples."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor
from tqdm.auto import tqdm

from fslkit.apply.shipped import calibration_for, shipped_calibration
from fslkit.calibration import Calibration
from fslkit.data.folders import Sources, class_folders, list_pictures
from fslkit.data.images import Reader, Source
from fslkit.data.transforms import centre_crop, to_batch
from fslkit.devices import inference
from fslkit.errors import FslkitError
from fslkit.features import BATCH
from fslkit.models.balance import balanced_score
from fslkit.models.base import FewShotModel
from fslkit.models.frozen import FrozenPrototypes
from fslkit.models.registry import build
from fslkit.runs import Run, open_model
from fslkit.storage import atomic

FORMAT = 1
MAX_SUPPORT = 5000
TOGETHER = 2000  # a transductive classifier looks at up to this many queries at once
REFINE = 10


class Prediction(NamedTuple):
    source: Source
    label: Any
    confidence: float  # the probability of the nearest class, also where the label is `unknown`
    probabilities: np.ndarray  # in the order of `classes_`


class Classifier(ClassifierMixin, BaseEstimator):
    """`Classifier().fit("examples").predict("photos")`. Pictures are paths, folders or PIL images.

    model: the name of a frozen model, a run or its folder.
    transductive: let the queries inform each other. Otherwise no label depends on the other queries.
    unknown: the label for a query that is far from every class. Without it, the nearest class is given.
    bands, limits: for multi-band, 16-bit and float pictures. See `Reader`.
    """

    def __init__(
        self,
        model: str | Path | Run | FewShotModel = "frozen-dinov2",
        *,
        transductive: bool = False,
        unknown: Any = None,
        bands: Sequence[int] = (),
        limits: Sequence[float] = (),
    ) -> None:
        self.model, self.transductive, self.unknown = model, transductive, unknown
        self.bands, self.limits = bands, limits

    def fit(self, X: Sources, y: Sequence[Any] | None = None) -> Self:
        """From a folder with a subfolder per class, or from pictures and their labels."""
        sources, names = _labelled(X, y)
        classes, labels = np.unique(names, return_inverse=True)
        if len(classes) < 2:
            raise FslkitError("The support needs two or more classes. Put each in a subfolder of its own.")
        if self.unknown in classes.tolist():
            raise FslkitError(f"{self.unknown!r} is one of the classes. Choose another label for unknown.")
        self.reader_ = Reader(tuple(self.bands), tuple(self.limits)).fitted(sources)
        self.model_, calibrations = self._open()
        self.calibration_ = calibration_for(calibrations, int(np.bincount(labels).min()))
        self.support_ = torch.cat([features for _, features in self._encode(sources, None)])
        self.classes_, self.labels_ = classes, torch.from_numpy(labels)
        return self

    def _open(self) -> tuple[FewShotModel, dict[int, Calibration]]:
        subject = open_model(str(self.model)) if isinstance(self.model, str | Path) else self.model
        model = subject.model if isinstance(subject, Run) else subject
        if isinstance(model, FrozenPrototypes) and self.transductive and not model.refine:
            weights, model = (
                model.state_dict(),
                build(model.name, pretrained=False, **model.settings | {"refine": REFINE}),
            )
            model.load_state_dict(weights)
        if self.transductive and not model.transductive:
            raise FslkitError(f"{model.name} has no transductive mode. The frozen models and GRCD-Net do.")
        if isinstance(subject, Run):
            return model, subject.calibrations
        return model, shipped_calibration(model)

    def _encode(
        self, sources: list[Source], broken: list[str] | None
    ) -> Iterator[tuple[list[Source], Tensor]]:
        def read() -> Iterator[tuple[Source, Image.Image]]:
            for source in tqdm(sources, "reading pictures", leave=False, delay=1):
                try:
                    yield source, centre_crop(self.reader_(source), self.model_.backbone)
                except FslkitError as error:
                    if broken is None:
                        raise
                    broken.append(str(error))

        pictures = read()
        while batch := list(islice(pictures, BATCH)):
            with inference(self.model_) as device:
                features = self.model_.encode(to_batch(picture for _, picture in batch).to(device)).cpu()
            yield [source for source, _ in batch], features

    def _logits(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        with torch.no_grad():
            if self.transductive:
                return self.model_.eval().score(support, labels, query)
            parts = query.split(1) if self.model_.transductive else [query]  # alone, it sees no other query
            return torch.cat([balanced_score(self.model_.eval(), support, labels, part) for part in parts])

    def stream(self, X: Sources, broken: list[str] | None = None) -> Iterator[Prediction]:
        """A prediction for each picture, as it is made. Given a list, unreadable pictures are noted there."""
        if not hasattr(self, "classes_"):
            raise FslkitError("This classifier has no examples yet. Call `fit` first.")
        if self.unknown is not None and self.calibration_ is None:
            raise FslkitError(
                f"{self.model_.name} has no calibration, so it cannot say that a query is unknown. "
                "Use frozen-dinov2, frozen-swin, frozen-aerial or a trained run."
            )
        scale, floor = self.calibration_ or (1.0, -np.inf)
        batches = self._encode(list_pictures(X), broken)
        while group := list(islice(batches, TOGETHER // BATCH if self.transductive else 1)):
            logits = self._logits(self.support_, self.labels_, torch.cat([features for _, features in group]))
            for source, row in zip((source for sources, _ in group for source in sources), logits):
                probabilities = (scale * row.double()).softmax(0).numpy()
                far = self.unknown is not None and row.max() < floor
                label = self.unknown if far else self.classes_.tolist()[probabilities.argmax()]
                yield Prediction(source, label, float(probabilities.max()), probabilities)

    def predict(self, X: Sources) -> np.ndarray:
        """A label for each picture. A folder's pictures come in the order of `fslkit.list_pictures`."""
        labels = [prediction.label for prediction in self.stream(X)]
        return np.array(labels, dtype=self.classes_.dtype if self.unknown is None else object)

    def predict_proba(self, X: Sources) -> np.ndarray:
        return np.stack([prediction.probabilities for prediction in self.stream(X)])

    def leave_one_out(self, most: int = 10) -> dict[Any, tuple[int, int]]:
        """Class -> (right, tried), holding out each of its first `most` examples in turn.

        A class with one example cannot be tried. Examples that look alike flatter the result.
        """
        counts = {}
        for label, name in enumerate(self.classes_.tolist()):
            own = (self.labels_ == label).nonzero()[:, 0]
            rests = [torch.arange(len(self.labels_)) != index for index in own[:most] if len(own) > 1]
            logits = [
                self._logits(self.support_[rest], self.labels_[rest], self.support_[~rest]) for rest in rests
            ]
            counts[name] = (sum(int(row.argmax()) == label for row in logits), len(rests))
        return counts

    def save(self, path: str | Path) -> None:
        """One safetensors file, with the model's weights: it needs neither the pictures nor a download."""
        facts = {
            "format": FORMAT,
            "model": self.model_.name,
            "settings": self.model_.settings | {"weights": Path(self.model_.settings["weights"]).name},
            "options": {"transductive": self.transductive, "unknown": self.unknown}
            | {"bands": self.reader_.bands, "limits": self.reader_.limits},
            "classes": self.classes_.tolist(),
            "calibration": self.calibration_,
        }
        tensors = {f"model.{name}": value for name, value in self.model_.state_dict().items()}
        tensors |= {"support": self.support_, "labels": self.labels_}
        with atomic(Path(path).expanduser()) as temporary:
            save_file(
                {k: v.contiguous() for k, v in tensors.items()}, temporary, {"fslkit": json.dumps(facts)}
            )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safe_open(Path(path).expanduser(), "pt") as file:
                facts, names = json.loads(file.metadata()["fslkit"]), file.keys()
                tensors = {name.removeprefix("model."): file.get_tensor(name) for name in names}
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise FslkitError(f"{path} is not a saved classifier, or it is damaged.") from error
        if facts["format"] > FORMAT:
            raise FslkitError(f"{path} was saved by a newer fslkit. Upgrade to open it.")
        self = cls(build(facts["model"], pretrained=False, **facts["settings"]), **facts["options"])
        self.support_, self.labels_ = tensors.pop("support"), tensors.pop("labels")
        self.model_, self.classes_ = self.model, np.array(facts["classes"])  # type: ignore[assignment]
        self.model_.load_state_dict(tensors)
        self.reader_ = Reader(tuple(self.bands), tuple(self.limits))
        self.calibration_ = facts["calibration"] and Calibration(*facts["calibration"])
        return self


def _labelled(X: Sources, y: Sequence[Any] | None) -> tuple[list[Source], list[Any]]:
    sources: list[Source]
    if y is not None:
        sources, names = list_pictures(X), list(y)
    elif isinstance(X, str | Path) and Path(X).expanduser().is_dir():
        files = class_folders(Path(X).expanduser())
        sources = [path for paths in files.values() for path in paths]
        names = [name for name, paths in files.items() for _ in paths]
    else:
        given = X if isinstance(X, str | Path) else "A list without labels"
        raise FslkitError(f"{given} is not a folder. The support is a folder with a subfolder per class.")
    if len(sources) != len(names):
        raise FslkitError(f"There are {len(sources)} pictures but {len(names)} labels.")
    if len(sources) > MAX_SUPPORT:
        raise FslkitError(f"The support has {len(sources):,} pictures. Keep at most {MAX_SUPPORT:,}.")
    return sources, names
