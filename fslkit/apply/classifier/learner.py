"""Label your own pictures from a few examples."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fslkit.apply.classifier import held_out, saved
from fslkit.apply.classifier.decision import Decider, calibrated_shot
from fslkit.apply.classifier.encoding import Encoder
from fslkit.apply.classifier.floor import ENOUGH, MISSED, can_judge, judge_of, own_floor
from fslkit.apply.classifier.model_choice import open_for_classifier, whitens, wrapped
from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.classifier.suggestions import SHORTLIST, shortlist, teaching_order
from fslkit.apply.labelling import inputs
from fslkit.apply.labelling.inputs import Examples, find_answers, find_examples, find_queries
from fslkit.apply.labelling.label_sheets import NONE, TAKEN_BACK, Answers, as_classes
from fslkit.apply.labelling.labels import Labelling, by_key, untaught, with_checks
from fslkit.apply.labelling.photo import Photo
from fslkit.apply.labelling.support import Support
from fslkit.apply.labelling.thumbnails import remember_examples
from fslkit.apply.whitening import RIDGE
from fslkit.calibration import Calibration
from fslkit.data.folders import Sources
from fslkit.data.notes import some
from fslkit.data.reading.arrays import CHANNELS
from fslkit.data.reading.images import Reader, Source
from fslkit.data.reading.memory import is_array
from fslkit.data.transforms import FRAMINGS
from fslkit.devices import resident, seeded
from fslkit.errors import FslkitError, check_at_least, check_name
from fslkit.models.base import FewShotModel
from fslkit.models.clip import Clip
from fslkit.models.registry import rebuild, stored_settings
from fslkit.probes import Probe, as_numbers, still_computes
from fslkit.runs import Run, is_users_own
from fslkit.storage.outputs import check_apart

MAX_ADAPTING = 500  # examples for a method that adapts, since it takes them all at once, with gradients
FOLDS = 10
WORD = re.compile(r"\b(?!(?:class|label|category|group|type)\b)\w{3}", re.IGNORECASE)  # that could be a thing


class Prediction(NamedTuple):
    source: Source
    label: Any
    confidence: float  # the probability of that class. 0 for `unknown`, and 1 for a label that you gave.
    probabilities: np.ndarray  # the model's own, in the order of `classes_`


class Learner:
    """All that a `Classifier` does. Its arguments are explained there."""

    model_: FewShotModel
    encoder_: Encoder
    examples_: Support
    transduction_: str  # this and the next five are explained in `saved.Description`
    calibrations_: dict[int, Calibration]
    ridge_: float
    missed_: float
    tiered_: bool
    grey_: bool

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
        """From class folders, a zip, a CSV of labels, or pictures and their labels.

        A method that reads the classes' names needs no pictures: `fit([], names)`.
        """
        return self.fit_examples(find_examples(X, y))

    def fit_examples(self, examples: Examples, corrections: Sequence[Answers] = ()) -> Self:
        """`fit` and `correct`, from pictures that are already found. If it fails, an earlier fit stays."""
        check_name("framing", self.framing, FRAMINGS)
        new = copy.copy(self)
        model, new.transduction_, new.calibrations_ = open_for_classifier(
            self.model, self.transductive, self.framing
        )
        method = wrapped(model, new.transduction_)
        _check_size(examples, method)
        _check_names(examples, model)
        reader = Reader(tuple(self.bands), tuple(self.limits)).fitted(examples.sources)
        new.model_, new.encoder_ = model, Encoder(method, reader, self.framing)
        with resident(model) as device:
            pictures = list(new.encoder_.encode(examples.sources, device))
            rows = [picture.features for picture in pictures]
            features = torch.stack(rows) if rows else new.encoder_.of_noise(device)[:0]
        labels, keys = torch.tensor(examples.labels), [picture.key for picture in pictures]
        names, new.grey_ = [str(name) for name in examples.classes.tolist()], examples.grey
        new._learn(Support(examples.classes, features, labels, keys, examples.sources, names))
        new.add_answers(corrections)
        self.__dict__ |= new.__dict__
        return self

    def correct(self, X: Sources, y: Sequence[Any] | None = None, *, among: Sources = None) -> Self:
        """Add examples, from a CSV or from pictures and their labels. Each keeps the label that it is given.

        A CSV's paths start from its own folder or the working one, or are the end of a path in `among`.
        """
        return self.add_answers([find_answers(X, y, [] if among is None else find_queries(among))])

    def add_answers(self, corrections: Sequence[Answers]) -> Self:
        """`correct`, from pictures that are already found. A later answer replaces an earlier one."""
        self._check_fitted()
        support, method = self.examples_, self.encoder_.model
        most = MAX_ADAPTING if method.adapts else inputs.MAX_SUPPORT
        for sources, labels in corrections:
            labels = as_classes(labels, support.classes.tolist(), self.unknown)
            with resident(self.model_) as device:
                pictures = list(self.encoder_.encode(sources, device))
            if pictures:
                support = support.corrected(pictures, labels, most, method.uses_names)
        if support is not self.examples_:
            self._learn(support)
        self._check_unknown()
        return self

    def add_checks(self, X: Sources, y: Sequence[Any] | None = None, *, among: Sources = None) -> Self:
        """Keep the true labels of some photos, given as to `correct`. They teach nothing, so they still count
        in `Labelling.check`. But `label` gives those photos these labels, and `save` keeps them."""
        self._check_fitted()
        photos = [] if among is None else find_queries(among)
        answers = X if isinstance(X, Answers) else find_answers(X, y, photos)
        labels = by_key(answers, self.classes_.tolist(), self.unknown, self.reader_)
        texts = {key: NONE if label is None else str(label) for key, label in labels.items()}
        self.examples_ = self.examples_.checked(texts)
        return self

    def label(self, X: Sources) -> Labelling:
        """Label every picture that can be read. The result can be written, reviewed, checked and sorted."""
        sources, broken = self._queries(X), list[str]()
        photos = with_checks(list(self._photos(sources, broken)), self.examples_, self.unknown)
        read = {id(photo.source) for photo in photos}
        unread = [source for source in sources if id(source) not in read]
        teaching, uncorrected = self._teaching(photos), copy.copy(self)._uncorrected
        return Labelling(
            photos, unread, broken, teaching, self.examples_, self.reader_, self.unknown, uncorrected
        )

    def stream(self, X: Sources, broken: list[str] | None = None) -> Iterator[Prediction]:
        """A prediction for each picture, as it is made. Given a list, unreadable pictures are noted there."""
        for photo in self._photos(self._queries(X), broken):
            yield Prediction(photo.source, photo.label, photo.confidence, photo.probabilities)

    def predict(self, X: Sources) -> np.ndarray:
        """A label for each picture. A folder's pictures come in the order of `fslkit.list_pictures`."""
        labels = [prediction.label for prediction in self.stream(X)]
        only_classes = self.unknown is None and set(labels) <= set(self.classes_.tolist())
        return np.array(labels, dtype=self.classes_.dtype if only_classes else object)

    def predict_proba(self, X: Sources) -> np.ndarray:
        return np.stack([prediction.probabilities for prediction in self.stream(X)])

    def seen(self, X: Sources) -> list[Image.Image]:
        """The pictures as the model sees them."""
        return [self.encoder_.square(source) for source in self._queries(X)]

    def leave_one_out(self, most: int = 10) -> dict[Any, tuple[int, int]]:
        """Class -> (right, tried), holding out each of its first `most` examples in turn.

        A class with one example cannot be tried, and a costly model gets fewer tries: see `held_out`.
        Examples that look alike flatter the result.
        """
        self._check_fitted()
        check_at_least(1, most=most)
        with resident(self.model_) as device:
            scorer = self._scorer(device).alone  # one held-out example has no other queries to use
            return dict(zip(self.classes_.tolist(), held_out.leave_one_out(scorer, most)))

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """One safetensors file, with the model's weights: it needs neither the pictures nor a download."""
        self._check_fitted()
        path = Path(path).expanduser()
        check_apart([path], [source for source in self.examples_.sources if isinstance(source, Path)])
        description = saved.Description(
            settings=stored_settings(self.model_),
            model=self.model_.name,
            classes=self.classes_.tolist(),
            unknown=self.unknown,
            framing=self.encoder_.framing,
            reader=self.reader_,
            transduction=self.transduction_,
            calibrations=self.calibrations_,
            ridge=self.ridge_,
            missed=self.missed_,
            keys=self.examples_.keys,
            corrections=self.examples_.corrections,
            checks=self.examples_.checks,
            originals=self.examples_.originals,
            first_classes=list(self.examples_.first_classes),
            tiered=self.tiered_,
            grey=self.grey_,
            signature=self._probe(),
        )
        tensors = {f"model.{name}": value for name, value in self.model_.state_dict().items()}
        tensors |= {"support": self.support_, "labels": self.labels_}
        saved.write(path, description, tensors, self.examples_.answered, force)
        remember_examples(self.examples_.sources, self.examples_.keys, self.reader_)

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
            features, labels = tensors.pop("support"), tensors.pop("labels")
            model.load_state_dict({name.removeprefix("model."): value for name, value in tensors.items()})
        except KeyError as error:
            raise saved.damaged(path, f"it has no {error}") from error
        except RuntimeError as error:
            raise FslkitError(f"The weights in {path} do not fit this {stored.model}: {error}") from error
        classes, sources = np.array(stored.classes), [None] * len(labels)
        self.examples_ = Support(
            classes,
            features,
            labels,
            stored.keys,
            sources,
            stored.first_classes,
            stored.corrections,
            stored.checks,
            stored.originals,
        )
        self.model_, self.transduction_, self.calibrations_ = model, stored.transduction, stored.calibrations
        self.encoder_ = Encoder(wrapped(model, stored.transduction), stored.reader, stored.framing)
        self.ridge_, self.missed_ = stored.ridge, stored.missed
        self.tiered_, self.grey_ = stored.tiered, stored.grey
        if stored.signature and not self._computes(stored.signature):
            raise FslkitError(
                f"{stored.model} or its backbone is no longer the one that {path} was saved with. "
                "Go back to that code, or fit the classifier again from its examples."
            )
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.examples_.classes

    @property
    def support_(self) -> Tensor:
        return self.examples_.features

    @property
    def labels_(self) -> Tensor:
        return self.examples_.labels

    @property
    def reader_(self) -> Reader:
        return self.encoder_.reader

    @property
    def shot_(self) -> int | None:
        """The most examples a class that there is a calibration for, and that the smallest class has."""
        return calibrated_shot(self.calibrations_, self.labels_.bincount(minlength=len(self.classes_)))

    @property
    def calibration_(self) -> Calibration | None:
        return None if self.shot_ is None else self.calibrations_[self.shot_]

    @property
    def has_own_floor_(self) -> bool:
        """Do the examples set the floor for `unknown`? If not, the calibration does."""
        return self._judge(self._scorer(torch.device("cpu"))) is not None

    def _learn(self, support: Support) -> None:
        self.examples_, self.missed_, self.tiered_ = support, MISSED, True
        self.ridge_ = RIDGE if whitens(self.model_, self.transduction_) else 0.0

    def _probe(self) -> Probe:
        """The features of one fixed picture. For a user's own code, also its scores."""
        with resident(self.model_) as device, seeded(0):
            parts = {"features": self.encoder_.of_noise(device)}
            if is_users_own(self.model_):
                scorer = self._scorer(device)
                rows = [(scorer.labels == label).nonzero()[:3, 0] for label in range(len(scorer.names))]
                parts["scores"] = scorer.only(torch.cat(rows)).logits(parts["features"].to(device))
        return {name: as_numbers(part.flatten()[:: 1 + part.numel() // 256]) for name, part in parts.items()}

    def _computes(self, stored: Probe) -> bool:
        try:
            return still_computes(stored, self._probe(), self._probe)
        except RuntimeError:  # its features have another shape now
            return False

    def _queries(self, X: Sources) -> list[Source]:
        """After a fit on grey pictures [B, H, W], three of them are not the colours of one."""
        self._check_fitted()
        is_batch = self.grey_ and is_array(X) and X.ndim == 3 and X.shape[2] not in CHANNELS
        return find_queries(list(X) if is_batch else X)

    def _check_fitted(self) -> None:
        if not hasattr(self, "examples_"):
            raise FslkitError("This classifier has no examples yet. Call `fit` first.")

    def _check_unknown(self) -> None:
        if self.unknown in self.classes_.tolist():
            raise FslkitError(f"{self.unknown!r} is one of the classes. Choose another label for unknown.")
        if self.unknown is None or self.calibration_ or self.has_own_floor_:
            return
        ways = (
            [f"with {min(self.calibrations_)} or more examples of each class"] if self.calibrations_ else []
        )
        if can_judge(self._scorer(torch.device("cpu"))):
            ways.append(f"with {ENOUGH} or more different examples, not counting classes that have only one")
        if not ways:
            raise FslkitError("This model has no calibration for these settings, so it cannot say `unknown`.")
        raise FslkitError(
            f"This model can say `unknown` only {', or '.join(ways)}. "
            "Add examples, or leave out `unknown` (--unknown)."
        )

    def _scorer(self, device: torch.device) -> Scorer:
        support, labels, names = self.support_.to(device), self.labels_.to(device), self.examples_.names
        together = bool(self.transduction_)
        return Scorer(self.encoder_.model, support, labels, names, together, self.ridge_, self.tiered_)

    def _judge(self, scorer: Scorer) -> Scorer | None:
        return judge_of(scorer.alone, self.examples_.keys) if self.missed_ else None

    def _photos(self, sources: list[Source], broken: list[str] | None) -> Iterator[Photo]:
        self._check_unknown()
        with resident(self.model_) as device:
            scorer = self._scorer(device)
            decider = Decider(scorer, self.examples_, self.calibrations_, self.unknown)
            if self.unknown is not None and (judge := self._judge(scorer)):
                decider = replace(decider, floor=own_floor(judge, self.missed_))
            pictures = self.encoder_.encode(sources, device, broken)
            while group := list(islice(pictures, scorer.at_once)):
                yield from decider.decide(group)

    def _uncorrected(self, photos: list[Photo]) -> list[Photo]:
        """Corrected photos, each labelled with its correction taken back. A tenth of them go at a time."""
        guessed: list[Photo] = []
        for first in range(min(FOLDS, len(photos))):
            sources, trial = [photo.source for photo in photos[first::FOLDS]], copy.copy(self)
            with suppress(FslkitError):  # too few examples are left, so these photos cannot count
                trial.add_answers([Answers(sources, [TAKEN_BACK] * len(sources))])
                guessed += trial._photos(sources, None)
        return guessed

    def _teaching(self, photos: list[Photo]) -> list[Photo]:
        """The most doubtful photos' features are fetched again, since all of them might not fit in memory."""
        if not (photos := untaught(photos)):
            return []
        probabilities = np.stack([photo.probabilities for photo in photos])
        rows = shortlist(probabilities)
        with resident(self.model_) as device:
            plain = replace(self._scorer(device), ridge=0.0)
            pictures = self.encoder_.encode([photos[row].source for row in rows], device)
            vectors = plain.vectors(torch.stack([picture.features for picture in pictures]).to(device))
            order = teaching_order(probabilities[rows], vectors, plain.vectors(plain.support), SHORTLIST)
        return [photos[row] for row in rows[order]]


def _check_names(examples: Examples, model: FewShotModel) -> None:
    """CLIP would give every photo to whichever code happens to sound most like a picture."""
    if not (isinstance(model, Clip) and model.uses_names and model.prompt == "a photo of a {}."):
        return  # a prompt of the user's own, such as "the digit {}", can give a number a meaning
    names = [str(name) for name in examples.classes.tolist()]
    codes = [
        name for name in names if re.search(r"\d", name) and not WORD.search(re.sub(r"[\d_]", " ", name))
    ]
    if 2 * len(codes) >= len(names):
        raise FslkitError(
            f"clip reads the classes' names, and {some(codes)} mean nothing to it. Name them in words, "
            "or go by the examples alone with --set mix=1."
        )


def _check_size(examples: Examples, model: FewShotModel) -> None:
    count = len(examples.sources)
    if not count and not model.uses_names:
        raise FslkitError(
            "The classes have no pictures, and this model cannot go by their names. Add examples."
        )
    if model.adapts and count > MAX_ADAPTING:
        raise FslkitError(f"A method that adapts takes at most {MAX_ADAPTING} examples, not {count:,}.")
