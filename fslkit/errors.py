"""The one exception for a user's mistake. Commands and notebooks show it without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

LAST_SEED = 2**32 - 1
MOST_EPISODES = 10_000_000


class FslkitError(Exception):
    """Names the cause and the way out."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in the place of the traceback."""
        return [f"Error: {self}"]


def check_name(kind: str, name: object, known: Iterable[str]) -> None:
    """Refuse a name that is not one of `known`, and list those."""
    known = list(known)
    if name not in known:
        close = get_close_matches(str(name), known, 1, 0.75)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise FslkitError(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(known)}.")


def check_at_least(least: int, **values: float) -> None:
    """Refuse any of the named values that is below `least`."""
    for name, value in values.items():
        if not value >= least:
            raise FslkitError(f"{name} must be at least {least}, not {value}.")


def check_count(least: int, most: int, **values: object) -> None:
    """Refuse any of the named values that is not a whole number from `least` to `most`."""
    for name, value in values.items():
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise FslkitError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_type(what: str, value: object, kinds: type | tuple[type, ...], wanted: str) -> None:
    """Refuse an argument of another type."""
    if not isinstance(value, kinds):
        raise FslkitError(f"{what} must be {wanted}, not a {type(value).__name__}.")


def is_out_of_memory(error: BaseException) -> bool:
    """torch has no one class for this: each device words it in its own way."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("out of memory", "allocate memory", "not enough memory")
    )
