"""Turn what a user typed for a setting into the type of its default."""

import json
from collections.abc import Mapping
from typing import Any

from fslkit.errors import FslkitError, check_name

_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "whole numbers such as 2,3",
}


def convert(name: str, value: Any, default: Any) -> Any:
    """`value`, or the text that stands for it, as the type of `default`."""
    kind = type(default)
    parsed = list(value) if isinstance(value, tuple) else value
    try:
        if isinstance(value, str) and kind is not str:
            text = f"[{value.strip('[]() ')}]" if kind is list else value.lower()
            parsed = float(text) if kind is float else json.loads(text)
    except ValueError:
        pass  # still text, so it is refused below
    if kind is float and isinstance(parsed, int | float) and not isinstance(parsed, bool):
        parsed = float(parsed)
    if type(parsed) is not kind or (kind is list and any(type(item) is not int for item in parsed)):
        raise FslkitError(f"{name} must be {_WANTED[kind]}, not {value!r}.")
    return parsed


def override(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with the changes applied. An unknown name or a value of the wrong type is refused."""
    for name in changes:
        check_name("setting", name, defaults)
    return {**defaults, **{name: convert(name, value, defaults[name]) for name, value in changes.items()}}
