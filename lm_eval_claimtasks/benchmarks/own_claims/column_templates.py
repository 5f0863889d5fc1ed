"""The values of a YAML's `columns`: a column's name, or a Jinja template over the row."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any

import jinja2
import jinja2.meta

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.sheets import column_name
from lm_eval_claimtasks.files.tabular import Cells
from lm_eval_claimtasks.tasks.claim_table import (
    NestedObjectError,
    cell_text,
    read_literal,
    table_text,
)

CellPath = tuple[str | int, ...]
"""Where a value is in a row: its column, then any keys and indexes within that."""

_WRITTEN_OBJECT = re.compile(r"""[\s\[]*\{\s*("[^"\n]*"|'[^'\n]*')\s*:""")
# A list, or an object with numbers for keys. Ordinary text can start like these too.
_MAYBE_A_LITERAL = re.compile(r"""\[\s*["'\[\]({]|\{\d+:""")
_LAZY_FILTERS = ("map", "select", "selectattr", "reject", "rejectattr", "unique", "items", "batch")


def holds_object(cell: object) -> bool:
    """Whether the cell is or contains a nested object, even one written out in a CSV cell."""
    if isinstance(cell, str):
        return bool(_WRITTEN_OBJECT.match(cell))
    if isinstance(cell, list | tuple):
        return any(map(holds_object, cell))
    return isinstance(cell, Mapping)


class Column:
    """A column that is taken as it is."""

    def __init__(self, name: str) -> None:
        self.name = column_name(name)
        self.columns = [self.name]

    def value(self, cells: Cells, read: set[CellPath]) -> object:
        """Adds to `read` the places that the value came from."""
        read.add((self.name,))
        return cells.get(self.name)


class ColumnTemplate:
    """A template, which gives text. The row's cells are its variables, never part of its source."""

    def __init__(self, field: str, source: str) -> None:
        self.source = source
        environment = _RowEnvironment(_table_output if field == "table" else _text_output)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise ClaimTasksError(f"columns: {field} is not a valid template: {error}") from None
        variables = sorted(jinja2.meta.find_undeclared_variables(environment.parse(source)))
        self._column_of = {variable: column_name(variable) for variable in variables}
        self.columns = list(self._column_of.values())

    def value(self, cells: Cells, read: set[CellPath]) -> str:
        """Adds to `read` the places that the text came from. Raises ValueError."""
        variables = {
            variable: _guarded(decoded(cells[column]), (column,), read)
            for variable, column in self._column_of.items()
            if column in cells
        }
        try:
            return self._template.render(variables)
        except NestedObjectError:
            raise
        except Exception as error:  # A template can raise whatever Python can.
            raise ValueError(f"its template failed: {error}") from None


def column_or_template(field: str, value: str) -> Column | ColumnTemplate:
    return ColumnTemplate(field, value) if "{{" in value or "{%" in value else Column(value)


class _RowEnvironment(jinja2.Environment):
    """Jinja as the harness sets it up, except that `output` turns each value into text."""

    def __init__(self, output: Callable[[object], str]) -> None:
        super().__init__(undefined=jinja2.StrictUndefined, finalize=output)
        self.filters["regex_replace"] = _regex_replace
        for dumping_filter in ("tojson", "pprint"):
            del self.filters[dumping_filter]
        for name in _LAZY_FILTERS:
            self.filters[name] = _eager(self.filters[name])

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A field called `values` or `items` is the field, not the method of that name."""
        if isinstance(obj, _NestedObject) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _NestedObject(Mapping[str, Any]):
    """An object of the row, whose fields a template can read but which it cannot print."""

    def __init__(self, fields: Mapping[str, Any], path: CellPath, read: set[CellPath]) -> None:
        self._fields, self._path, self._read = fields, path, read

    def __getitem__(self, key: str) -> Any:
        return _guarded(self._fields[key], (*self._path, key), self._read)

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        raise NestedObjectError


class _PrintableList(list[object]):
    """A list that filters such as `join` and `trim` see as text, not in Python's notation."""

    def __repr__(self) -> str:
        return _table_output(self)


def _eager(lazy_filter: Callable[..., Any]) -> Callable[..., _PrintableList]:
    """Return a list: inside a string, a generator prints as `<generator object ...>`."""

    @wraps(lazy_filter)
    def eager_filter(*args: Any, **kwargs: Any) -> _PrintableList:
        return _PrintableList(lazy_filter(*args, **kwargs))

    return eager_filter


def _guarded(value: object, path: CellPath, read: set[CellPath]) -> object:
    """Wrap a value for a template, so that objects cannot be printed and reads are recorded."""
    if isinstance(value, dict):
        return _NestedObject(value, path, read)
    if not isinstance(value, list | tuple):
        if isinstance(value, str) and holds_object(value):
            raise NestedObjectError  # It is written in a form that cannot be decoded.
        read.add(path)
        return value
    if any(isinstance(item, dict | list | tuple) for item in value):
        return _PrintableList(_guarded(item, (*path, n), read) for n, item in enumerate(value))
    read.add(path)
    return _PrintableList("" if item is None else item for item in value)  # `join` prints None.


def decoded(cell: object) -> object:
    """The list or object that JSON or pandas wrote into a CSV cell, or else the cell."""
    if not isinstance(cell, str):
        return cell
    if cell.startswith("[array(["):
        raise ValueError("holds printed NumPy arrays; save the data as JSON Lines or Parquet")
    if _WRITTEN_OBJECT.match(cell) or _MAYBE_A_LITERAL.match(cell):
        for decode in (json.loads, read_literal):
            with suppress(SyntaxError, ValueError, TypeError):
                return decode(cell)
    return cell


def _text_output(value: object) -> str:
    """A list gives a line for each item, and a list of lists a table."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        raise NestedObjectError
    if isinstance(value, Iterable):  # Iterating over an undefined name raises its error.
        return table_text(list(value))
    if callable(value):
        raise TypeError("it prints a method or function, not a field")
    return cell_text(value)


def _table_output(value: object) -> str:
    """In a table, a list of cells is one row."""
    if isinstance(value, list) and not any(map(_is_table_line, value)):
        return table_text([value])
    return _text_output(value)


def _is_table_line(item: object) -> bool:
    if isinstance(item, str):
        return " | " in item or "\t" in item.rstrip()
    return isinstance(item, list | tuple)


def _regex_replace(text: str, pattern: str, replacement: str, count: int = 0) -> str:
    return re.sub(pattern, replacement, text, count=count)
