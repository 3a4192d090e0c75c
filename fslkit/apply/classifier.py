"""Label your own pictures from a few examples."""

import copy
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor, nn
from tqdm.auto import tqdm

from fslkit.apply import held_out, saved
from fslkit.apply.calibrations import shipped_calibrations
from fslkit.apply.inputs import Examples, find_examples, find_queries
from fslkit.apply.scoring import Scorer, with_spread
from fslkit.calibration import Calibration
from fslkit.data.folders import Sources
from fslkit.data.images import Reader, Source
from fslkit.data.transforms import FRAMINGS, frame, to_batch
from fslkit.devices import resident
from fslkit.errors import FslkitError, check_at_least, check_name
from fslkit.features import BATCH
from fslkit.models.base import FewShotModel
from fslkit.models.frozen import FrozenPrototypes
from fslkit.models.registry import rebuild, stored_settings
from fslkit.models.transduction import Transductive
from fslkit.runs import Run, open_model

MAX_ADAPTING = 500  # examples for a method that adapts, since it takes them all at once, with gradients
REFINE = 10
WRAPPER = "soft-kmeans"  # the transduction for a model that has none of its own


class Prediction(NamedTuple):
    source: Source
    label: Any
    confidence: float  # the probability of the nearest class, also where the label is `unknown`
    probabilities: np.ndarray  # in the order of `classes_`


class Classifier(ClassifierMixin, BaseEstimator):
    """`Classifier().fit("examples").predict("photos")`.

    Pictures are paths, folders, PIL images, arrays, tensors or a torch Dataset.

    model: the name of a frozen model, a model, a run or its folder.
    framing: "whole" shows the model all of each picture, and "crop" its middle square.
    transductive: let the queries inform each other. Otherwise no label depends on the other queries.
    unknown: the label for a query that is far from every class. Without it, the nearest class is given.
    bands, limits: for multi-band, 16-bit and float pictures. See `Reader`.
    """

    calibration_: Calibration | None
    shot_: int | None  # the examples a class at which `calibration_` was fitted, if that is known

    def __init__(
        self,
        model: str | Path | Run | FewShotModel = "frozen-dinov2",
        *,
        framing: str = "whole",
        transductive: bool = False,
        unknown: Any = None,
        bands: Sequence[int] = (),
        limits: Sequence[float] = (),
    ) -> None:
        self.model, self.framing, self.transductive, self.unknown = model, framing, transductive, unknown
        self.bands, self.limits = bands, limits

    def fit(self, X: Sources, y: Sequence[Any] | None = None) -> Self:
        """From a folder with a subfolder per class, or from pictures and their labels.

        A method that reads the classes' names needs no pictures: `fit([], names)`.
        """
        return self.fit_examples(find_examples(X, y))

    def fit_examples(self, examples: Examples) -> Self:
        """`fit`, from examples that are already found. If it fails, an earlier fit stays whole."""
        check_name("framing", self.framing, FRAMINGS)
        if self.unknown in examples.classes.tolist():
            raise FslkitError(f"{self.unknown!r} is one of the classes. Choose another label for unknown.")
        new = copy.copy(self)
        new.model_, new.transduction_, calibrations = self._open()
        _check_size(examples, new._method())
        new.classes_, new.labels_, new.framing_ = (
            examples.classes,
            torch.tensor(examples.labels),
            self.framing,
        )

        fewest = int(np.bincount(examples.labels, minlength=1).min())
        new.shot_ = max((shot for shot in calibrations if shot <= fewest), default=None)
        new.calibration_ = None if new.shot_ is None else calibrations[new.shot_]
        if self.unknown is not None and calibrations and new.calibration_ is None:
            raise FslkitError(
                f"This run can say `unknown` only with {min(calibrations)} or more examples of each class, "
                f"and one class has {fewest}. Add examples, or leave out `unknown` (--unknown)."
            )
        new._check_unknown()

        new.reader_ = Reader(tuple(self.bands), tuple(self.limits)).fitted(examples.sources)
        with resident(new.model_) as device:
            sources = examples.sources or [Image.new("RGB", (8, 8))]  # a blank gives no examples their shape
            rows = [features for _, features in new._represent(sources, None, device)]
        new.support_ = torch.stack(rows)[: len(examples.sources)].cpu()
        self.__dict__ |= new.__dict__
        return self

    def seen(self, X: Sources) -> list[Image.Image]:
        """The pictures as the model sees them."""
        self._check_fitted()
        return [self._square(source) for source in find_queries(X)]

    def stream(self, X: Sources, broken: list[str] | None = None) -> Iterator[Prediction]:
        """A prediction for each picture, as it is made. Given a list, unreadable pictures are noted there."""
        self._check_fitted()
        self._check_unknown()
        with resident(self.model_) as device:
            scorer, pictures = self._scorer(device), self._represent(find_queries(X), broken, device)
            while group := list(islice(pictures, scorer.at_once)):
                sources, features = zip(*group)
                yield from self._decide(scorer, sources, torch.stack(features))

    def predict(self, X: Sources) -> np.ndarray:
        """A label for each picture. A folder's pictures come in the order of `fslkit.list_pictures`."""
        labels = [prediction.label for prediction in self.stream(X)]
        return np.array(labels, dtype=self.classes_.dtype if self.unknown is None else object)

    def predict_proba(self, X: Sources) -> np.ndarray:
        return np.stack([prediction.probabilities for prediction in self.stream(X)])

    def leave_one_out(self, most: int = 10) -> dict[Any, tuple[int, int]]:
        """Class -> (right, tried), holding out each of its first `most` examples in turn.

        A class with one example cannot be tried, and a costly model gets fewer tries: see `held_out`.
        Examples that look alike flatter the result.
        """
        self._check_fitted()
        check_at_least(1, most=most)
        with resident(self.model_) as device:
            return dict(zip(self.classes_.tolist(), held_out.leave_one_out(self._scorer(device), most)))

    def save(self, path: str | Path) -> None:
        """One safetensors file, with the model's weights: it needs neither the pictures nor a download."""
        self._check_fitted()
        description = saved.Description(
            settings=stored_settings(self.model_),
            model=self.model_.name,
            classes=self.classes_.tolist(),
            unknown=self.unknown,
            framing=self.framing_,
            reader=self.reader_,
            transduction=self.transduction_,
            calibration=self.calibration_,
            shot=self.shot_,
        )
        tensors = {f"model.{name}": value for name, value in self.model_.state_dict().items()}
        tensors |= {"support": self.support_, "labels": self.labels_}
        saved.write(Path(path).expanduser(), description, tensors)

    @classmethod
    def load(cls, path: str | Path, backbone: nn.Module | None = None) -> Self:
        """A saved classifier. If its backbone was a module of your own, give one of the same kind."""
        path = Path(path).expanduser()
        stored, tensors = saved.read(path)
        model = rebuild(stored.model, stored.settings, backbone)
        self = cls(
            model,
            framing=stored.framing,
            transductive=bool(stored.transduction),
            unknown=stored.unknown,
            bands=stored.reader.bands,
            limits=stored.reader.limits,
        )
        try:
            self.support_, self.labels_ = tensors.pop("support"), tensors.pop("labels")
            model.load_state_dict({name.removeprefix("model."): value for name, value in tensors.items()})
        except KeyError as error:
            raise saved.damaged(path, f"it has no {error}") from error
        except RuntimeError as error:
            raise FslkitError(f"The weights in {path} do not fit this {stored.model}: {error}") from error
        self.model_, self.classes_, self.reader_ = model, np.array(stored.classes), stored.reader
        self.framing_, self.transduction_ = stored.framing, stored.transduction
        self.calibration_, self.shot_ = stored.calibration, stored.shot
        return self

    def _open(self) -> tuple[FewShotModel, str, dict[int, Calibration]]:
        """The model, its kind of transduction (see `saved.Description`), and its calibrations by shots."""
        subject = open_model(str(self.model)) if isinstance(self.model, str | Path) else self.model
        model = subject.model if isinstance(subject, Run) else subject
        if not isinstance(model, FewShotModel):
            raise FslkitError(
                f"`model` is a name, a run, a run's folder or a FewShotModel, not a {type(model).__name__}."
            )
        if isinstance(model, Transductive):  # `transductive` alone decides whether queries inform each other
            if self.transductive:
                return model.model, model.method, {}
            model = model.model
        if self.transductive and isinstance(model, FrozenPrototypes) and not model.refine:
            model = copy.copy(model)  # the same weights, with a setting of its own
            model.refine, model.settings = REFINE, model.settings | {"refine": REFINE}
        if self.transductive and not model.transductive:
            return model, WRAPPER, {}
        calibrations = (
            subject.calibrations if isinstance(subject, Run) else shipped_calibrations(model, self.framing)
        )
        return model, "own" if self.transductive else "", calibrations

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise FslkitError("This classifier has no examples yet. Call `fit` first.")

    def _check_unknown(self) -> None:
        if self.unknown is not None and self.calibration_ is None:
            raise FslkitError(
                "This model has no calibration for these settings and examples, so it cannot say `unknown`. "
                "Use frozen-dinov2, frozen-swin or frozen-aerial as they come, or a trained run."
            )

    def _square(self, source: Source) -> Image.Image:
        return frame(self.reader_(source), self.model_.backbone, self.framing_)

    def _represent(
        self, sources: list[Source], broken: list[str] | None, device: torch.device
    ) -> Iterator[tuple[Source, Tensor]]:
        """Each picture that can be read, and what the model needs of it."""

        def read() -> Iterator[tuple[Source, Image.Image]]:
            for source in tqdm(sources, "reading pictures", leave=False, delay=1):
                try:
                    yield source, self._square(source)
                except FslkitError as error:
                    if broken is None:
                        raise
                    broken.append(str(error))

        method, pictures = self._method(), read()
        while batch := list(islice(pictures, BATCH)):
            names, squares = zip(*batch)
            with torch.no_grad():
                features = method.represent(to_batch(squares).to(device))
            yield from zip(names, features)

    def _method(self) -> FewShotModel:
        """The model, inside its transduction if that is not its own."""
        if self.transduction_ in ("", "own"):
            return self.model_
        return Transductive(self.model_, self.transduction_)

    def _scorer(self, device: torch.device) -> Scorer:
        support, labels = self.support_.to(device), self.labels_.to(device)
        names = [str(name) for name in self.classes_.tolist()]
        return Scorer(self._method(), support, labels, names, together=bool(self.transduction_))

    def _decide(self, scorer: Scorer, sources: Sequence[Source], query: Tensor) -> Iterator[Prediction]:
        """All the examples rank the classes. How sure that is comes from as many as were calibrated."""
        logits = calibrated = scorer.logits(query).cpu().double()
        if self.shot_ is not None and not scorer.has_shots(self.shot_):
            calibrated = scorer.logits_at(query, self.shot_).cpu().double()
            logits = with_spread(logits, calibrated)
        scale, floor = self.calibration_ or (1.0, -np.inf)
        classes = self.classes_.tolist()
        for source, row, best in zip(sources, (scale * logits).softmax(1).numpy(), calibrated.amax(1)):
            far = self.unknown is not None and best < floor
            yield Prediction(source, self.unknown if far else classes[row.argmax()], float(row.max()), row)


def _check_size(examples: Examples, model: FewShotModel) -> None:
    count = len(examples.sources)
    if not count and not model.uses_names:
        raise FslkitError(
            "The classes have no pictures, and this model cannot go by their names. Add examples."
        )
    if model.adapts and count > MAX_ADAPTING:
        raise FslkitError(f"A method that adapts takes at most {MAX_ADAPTING} examples, not {count:,}.")
