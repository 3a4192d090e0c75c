"""A notebook's `parameters` cell: what it holds, and what `-p NAME VALUE` means for each."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fslkit import settings
from fslkit.course.notebook import NotebookNode, parse
from fslkit.errors import FslkitError

SCALARS = (bool, int, float, str)
COLLECTIONS = (list, tuple, set)
KINDS = {kind.__name__: kind for kind in (*SCALARS, *COLLECTIONS, dict)} | {"sequence": list}


@dataclass(frozen=True)
class Parameter:
    default: Any  # None too where the cell computes it
    kind: type | None = None  # None takes any value
    item: type | None = None  # the kind of a collection's items
    optional: bool = False  # may it be None?

    def convert(self, name: str, text: str) -> Any:
        """What was typed, as a value of this parameter's kind."""
        if self.optional and text == "None":
            return None
        if self.kind in COLLECTIONS:
            items = _items(f"Each item of {name}", text, self.item)
            try:
                value = self.kind(items)
            except TypeError as error:
                raise FslkitError(f"{name} is a set, which cannot hold {text!r}.") from error
        else:
            value = _as_kind(name, text, self.kind)
        try:
            ast.literal_eval(repr(value))  # as the notebook will read it
        except ValueError as error:
            raise FslkitError(f"{name} must be finite, not {text!r}.") from error
        return value


def read_parameters(cell: NotebookNode) -> dict[str, Parameter]:
    """The names that a cell assigns. An annotation gives a name's kind, and else its default does."""
    found: dict[str, Parameter] = {}
    for statement in parse(cell).body:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                found |= dict(_assigned(target, statement.value))
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            found[statement.target.id] = _annotated(_from_default(statement.value), statement.annotation)
    return found


def _assigned(target: ast.expr, value: ast.expr | None) -> Iterator[tuple[str, Parameter]]:
    if isinstance(target, ast.Name):
        yield target.id, _from_default(value)
    elif isinstance(target, ast.Tuple):  # way, shot = 5, 1
        paired = isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts)
        for index, part in enumerate(target.elts):
            yield from _assigned(part, value.elts[index] if paired else None)  # type: ignore[union-attr]


def _from_default(value: ast.expr | None) -> Parameter:
    default = None
    with suppress(ValueError, TypeError):
        default = ast.literal_eval(value) if value else None
    if type(default) not in KINDS.values():
        return Parameter(default, optional=True)
    items = {type(item) for item in default} if isinstance(default, COLLECTIONS) else set()
    item = items.pop() if len(items) == 1 and items <= set(SCALARS) else None
    return Parameter(default, type(default), item)


def _annotated(plain: Parameter, annotation: ast.expr) -> Parameter:
    """Understands one kind, which may be optional or have items: `float`, `list[str] | None`."""
    words = [word.lower() for word in _words(annotation)]
    optional = plain.optional or "none" in words or "optional" in words
    kinds = list(dict.fromkeys(KINDS[word] for word in words if word in KINDS))
    if not kinds:
        return Parameter(plain.default, plain.kind, plain.item, optional)
    kind, *inner = kinds
    if kind in SCALARS and inner:  # int | str
        return Parameter(plain.default, optional=optional)
    item = inner[0] if len(inner) == 1 and inner[0] in SCALARS else None
    return Parameter(plain.default, kind, item, optional)


def _words(node: ast.AST) -> Iterator[str]:
    """The names in an annotation, from left to right."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute):
        yield node.attr
    elif isinstance(node, ast.Constant) and node.value is None:
        yield "None"
    else:
        for child in ast.iter_child_nodes(node):
            yield from _words(child)


def _literal(text: str) -> Any:
    """The Python or JSON value that the text spells, or else the text itself."""
    for read in (ast.literal_eval, json.loads):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return text


def _items(name: str, text: str, kind: type | None) -> list[Any]:
    """The items in `a,b`, `[a, b]` or `["a, with a comma", "b"]`."""
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        if isinstance(spelt := _literal(text), COLLECTIONS):
            return [_as_kind(name, str(item), kind) if kind else item for item in spelt]
        text = text[1:-1]
    return [_as_kind(name, item.strip(), kind) for item in text.split(",") if item.strip()]


def _as_kind(name: str, text: str, kind: type | None) -> Any:
    if kind in SCALARS:
        return settings.convert(name, text, kind())
    value = _literal(text)
    if kind is dict and not isinstance(value, dict):
        raise FslkitError(f"{name} must be a dictionary such as {{'size': 32}}, not {text!r}.")
    return value
