"""Turn what a user typed for a setting, or wrote in a file, into the type of its default."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from fslkit.errors import FslkitError, check_name

_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list such as 2,3",
    dict: "a JSON object",
    type(None): "a plain value: a number, text, true, false, a list or None",
}


def convert(name: str, value: Any, default: Any) -> Any:
    """`value`, or the text that stands for it, as the type of `default`. A default of None takes any type."""
    kind = list if isinstance(default, tuple) else type(default)
    if kind not in _WANTED:
        raise FslkitError(f"The default of {name} must be {_WANTED[type(None)]}, since a run stores it.")
    try:
        parsed = json.loads(json.dumps(_parse(value, kind), allow_nan=False, default=_plain))
        if kind is float and type(parsed) is int:
            parsed = float(parsed)
        if kind is list and type(parsed) is list:
            return [convert(name, item, default[0] if default else None) for item in parsed]
        if type(parsed) is kind or default is None:
            return parsed
    except (ValueError, TypeError, OverflowError, FslkitError):
        pass
    raise FslkitError(f"{name} must be {_WANTED[kind]}, not {value!r}.")


def _parse(value: Any, kind: type) -> Any:
    if not isinstance(value, str) or kind is str:
        return value
    if kind is list:
        return [item.strip(" '\"") for item in value.strip("[]() ").split(",") if item.strip()]
    if kind is float:
        return float(value)
    with suppress(ValueError):
        return json.loads(value if kind is dict else value.lower().replace("none", "null"))
    return value


def _plain(value: Any) -> Any:
    """A path as text, and NumPy's numbers as Python's."""
    if isinstance(value, PathLike):
        return str(value)
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()


def override(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with the changes applied. An unknown name or a value of the wrong type is refused."""
    for name in changes:
        check_name("setting", name, defaults)
    return {name: convert(name, changes.get(name, default), default) for name, default in defaults.items()}


def read_table(file: Path) -> dict[str, Any]:
    """A TOML file, or a JSON file if its name says so, in any encoding that Notepad or PowerShell writes."""
    kind = "JSON" if file.suffix.lower() == ".json" else "TOML"
    try:
        content = file.expanduser().read_bytes()
        text = content.decode(json.detect_encoding(content))
        table = json.loads(text) if kind == "JSON" else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise FslkitError(f"Cannot read {file} as {kind}: {error}.") from error
    if not isinstance(table, dict):
        raise FslkitError(f"{file} must hold names with their values, not a {type(table).__name__}.")
    return table


def refuse_unused(unused: Mapping[str, str], chosen: Mapping[str, Any], usual: Mapping[str, Any]) -> None:
    """Refuse a changed setting that can have no effect. `unused` says of each what would give it one."""
    for name, advice in unused.items():
        if chosen[name] != usual[name]:
            raise FslkitError(f"{name} would have no effect: {advice}.")
