"""The one exception for a user's mistake. The command line prints it without a traceback."""

from collections.abc import Iterable


class FslkitError(Exception):
    """Names the cause and the way out."""


def check_name(kind: str, name: object, known: Iterable[str]) -> None:
    """Refuse a name that is not one of `known`, and list those."""
    known = list(known)
    if name not in known:
        raise FslkitError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")


def check_at_least(least: int, **values: float) -> None:
    """Refuse any of the named values that is below `least`."""
    for name, value in values.items():
        if not value >= least:
            raise FslkitError(f"{name} must be at least {least}, not {value}.")
