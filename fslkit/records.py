"""The typed records that runs and results are stored as. They are checked whenever a file is read."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import AfterValidator, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from fslkit.devices import Environment
from fslkit.errors import FslkitError
from fslkit.recipes import Recipe

Record = TypeVar("Record")
Status = Literal["training", "finished", "diverged"]


class Validation(TypedDict):
    """One validation. The values that a model tracks stand beside these."""

    episode: int
    val_accuracy: float
    val_ci95: float
    loss: NotRequired[float]  # both are means over the training episodes since the last validation
    accuracy: NotRequired[float]


class Split(TypedDict):
    classes: list[str]
    images: int
    fingerprint: str


def _has_every_field(recipe: dict[str, Any]) -> dict[str, Any]:
    for name, kind in Recipe.__annotations__.items():
        if not isinstance(recipe.get(name), int | float if kind is float else kind):
            raise ValueError(f"{name} is missing or wrong")
    return recipe


class Start(TypedDict):
    """The run whose weights another one started from."""

    model: str
    dataset: str
    weights: str  # their digest
    classes: list[str]  # all that they were trained on


class Setup(TypedDict):
    """How a model was trained."""

    dataset: str
    profile: str
    recipe: Annotated[dict[str, Any], AfterValidator(_has_every_field)]  # a `Recipe`
    changes: dict[str, Any]  # those of them that the user changed
    seed: int
    precision: str
    processes: int
    start: NotRequired[Start]


class Config(Setup):
    """All that decides a run's outcome, apart from the code."""

    model: str
    settings: dict[str, Any]
    pretrained: str | None  # a digest of the backbone's starting weights, if the seed does not decide them
    train: Split
    val: Split
    framing: str
    inherited: NotRequired[dict[str, Any]]  # the defaults of the earlier release in which it began
    fixed_view: NotRequired[bool]  # it sees only the middle of a user's pictures, with no colour profile


class Fitted(TypedDict):
    """A calibration, and the shot count that it holds for."""

    shot: int
    scale: float
    floor: float


class Outcome(TypedDict):
    status: Status
    environment: Environment
    best_episode: int | None  # the weights that were kept. 0 is the untrained start.
    calibrations: list[Fitted]
    seconds: float
    history: list[Validation]
    copy: NotRequired[str]  # words on which copy of the benchmark it trained on
    extended: NotRequired[bool]  # it got more episodes later, and is not what its recipe gives at one go


class Training(Setup, Outcome):
    """What a result says about the run that it tested."""

    framing: NotRequired[str]


class RunFile(TypedDict):
    """run.json."""

    format: int
    config: Config
    outcome: Outcome
    loop: NotRequired[str]  # a digest of the training loop
    probe: NotRequired[dict[str, list[float]]]  # what the rest of the code computed: see `probes`
    answers: NotRequired[dict[str, list[float]]]  # and what the trained model computes
    checksum: NotRequired[str]  # of the weights file
    head_only: NotRequired[bool]  # that file leaves out the backbone, which is still the pretrained one


class Facts(TypedDict):
    """What was tested, and on which episodes."""

    label: str
    model: str
    settings: dict[str, Any]
    transductive: bool
    transduction: NotRequired[str]  # the wrapper's name, if there was one
    training: NotRequired[Training]  # absent for a model that was not trained
    dataset: str
    copy: NotRequired[str]  # words on which copy of the dataset this is
    split: str
    profile: str  # the lower of the data's and the training's
    data_profile: NotRequired[str]
    thinned: NotRequired[bool]  # some of the split's pictures were left out
    changed_split: NotRequired[bool]  # these are not the classes that the dataset's name gives
    own_split: NotRequired[dict[str, list[str]]]  # the user's lists of train, val and test classes
    by_hand: NotRequired[bool]  # no command is known to give these features, or the run's training classes
    bands: NotRequired[list[int]]  # these two as they were given for a user's own files
    limits: NotRequired[list[float]]
    partial: bool
    split_confirmed: bool
    images: int
    per_class: int
    framing: str
    fingerprint: str
    loose_fingerprint: NotRequired[bool]  # the same pictures may have another today
    way: int
    shot: int
    query: int
    episodes: int
    seed: int
    environment: Environment


def read_json(path: Path, what: str) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FslkitError(f"Cannot read {path} as {what}: {error}.") from error


def check_format(record: Any, newest: int, path: Path) -> int:
    """The record's format version, if this fslkit can read it."""
    if not isinstance(record, dict) or type(record.get("format")) is not int:
        raise FslkitError(f"{path} has no `format`, so it is damaged, or was not written by fslkit.")
    if record["format"] > newest:
        raise FslkitError(f"{path} was written by a newer fslkit. Upgrade to open it.")
    return record["format"]


def checked(adapter: TypeAdapter[Record], record: Any, path: Path) -> Record:
    """The record itself, if it has every key of its type."""
    try:
        adapter.validate_python(record, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}") from error
    return record


def damaged(path: Path, cause: str) -> FslkitError:
    return FslkitError(f"{path} is damaged ({cause}). Restore it, or make it again.")
