"""The way to a project's service: one call for any method, and its reply as typed values."""

from __future__ import annotations

import dataclasses
import json
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from heartwood import _command, _native

_Value = TypeVar("_Value")
Update = dict[str, Any]
_hints: Callable[[type], dict[str, Any]] = cache(typing.get_type_hints)


class Client:
    def __init__(self, project: str) -> None:
        self._native = _native.Client(project, _command.executable())

    def call(self, method: str, /, **params: object) -> Any:
        return self.follow(method, lambda _: None, **params)

    def follow(self, method: str, show: Callable[[Update], object], /, **params: object) -> Any:
        """Shows each update, and returns the reply."""
        updates = self._native.send(method, json.dumps(params))
        for update in updates:
            show(json.loads(update))
        return json.loads(updates.reply())

    def updates(self, method: str, /, **params: object) -> Iterator[Update]:
        return map(json.loads, self._native.send(method, json.dumps(params)))


def decode(kind: type[_Value], fields: Mapping[str, Any], /, **given: object) -> _Value:
    """A dataclass from the JSON fields of the same names, apart from those that are `given`."""
    hints = _hints(kind)
    names = (hints.keys() & fields.keys()) - given.keys()
    return kind(**{name: _decoded(hints[name], fields[name]) for name in names}, **given)


def _decoded(hint: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return None
    if origin is types.UnionType:
        return _decoded(arguments[0], value)
    if origin is Sequence:
        return [_decoded(arguments[0], each) for each in value]
    is_dataclass = isinstance(hint, type) and dataclasses.is_dataclass(hint)
    return decode(hint, value) if is_dataclass else value
