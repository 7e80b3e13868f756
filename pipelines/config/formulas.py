"""KPI formulas, such as `100 * L.RRC.ConnReq.Succ / sum(rrc_att, [Re-establishments, all])`.

A formula holds numbers, counter names, `+ - * /`, brackets and the functions `min`, `max`, `abs` and `sum`.
A name is a word, or words joined by dots; any other goes in square brackets, which may hold further pairs
of them: `[Volume [MB]]`.

NaN is "no value". It spreads through everything but `sum`, which skips it unless every term lacks a value.
A step whose result is not finite, such as a division by zero, has no value.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ml.series.grid import Floats

# Room for a sum over a few hundred vendor counters.
MAX_LENGTH = 10_000
# Brackets inside brackets; it keeps the parser far from Python's recursion limit.
MAX_NESTING = 50


class _Apply(NamedTuple):
    operation: str
    arity: int


# A formula is stored in postfix order: a counter's name, a number, or an operation on the latest results.
_Step = str | float | _Apply


@dataclass(frozen=True)
class Formula:
    text: str
    names: tuple[str, ...]
    """The counters it reads, as written but for square brackets: each once, in order of appearance."""
    _steps: tuple[_Step, ...] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Formula":
        """Raises `ValueError` with the position (counted from 1), the cause and the mend."""
        if len(text) > MAX_LENGTH:
            raise _error(MAX_LENGTH, f"the formula is longer than {MAX_LENGTH} characters", "shorten it")
        steps = _Parser(text).parse()
        names = tuple(dict.fromkeys(step for step in steps if isinstance(step, str)))
        if not names:
            raise _error(0, "the formula names no counter", "name one; a numeric name goes in square brackets")
        return cls(text, names, steps)

    def evaluate(self, columns: Mapping[str, Floats]) -> Floats:
        """A new array, shaped like the columns, of which there must be one for each of `names`."""
        stack: list[Floats] = []
        with np.errstate(all="ignore"):
            for step in self._steps:
                result: ArrayLike
                if isinstance(step, _Apply):
                    result = _OPERATIONS[step.operation](*stack[-step.arity :])
                    del stack[-step.arity :]
                else:
                    result = np.asarray(columns[step] if isinstance(step, str) else step, dtype=np.float64)
                # At every step, or 1 / (1 / 0) would come out as 0.
                stack.append(np.where(np.isfinite(result), result, np.nan))
        return stack.pop()


def _add_present(total: Floats, term: Floats) -> Floats:
    return np.where(np.isnan(total), term, np.where(np.isnan(term), total, total + term))


_OPERATIONS: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "negate": np.negative,
    "abs": np.abs,
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
    "sum": lambda *terms: reduce(_add_present, terms),
}
# The fewest and the most arguments, and how to write a call.
_FUNCTIONS = {
    "abs": (1, 1, "abs(a)"),
    "max": (2, math.inf, "max(a, b, ...)"),
    "min": (2, math.inf, "min(a, b, ...)"),
    "sum": (1, math.inf, "sum(a, b, ...)"),
}

_TOKEN = re.compile(
    r"(?P<space>\s+)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<word>[^\W\d]\w*(?:\.\w+)*)"
    r"|(?P<symbol>[-+*/(),])"
)
_QUOTE_IT = "if it is part of a counter's name, put the name in square brackets"


class _Token(NamedTuple):
    kind: str
    """`number`, `word`, `quoted`, `end`, or the symbol itself."""
    text: str
    at: int

    def __str__(self) -> str:
        return "the end" if self.kind == "end" else repr(self.text[:40])


def _error(at: int, cause: str, mend: str) -> ValueError:
    return ValueError(f"at position {at + 1}: {cause}; {mend}")


def _tokens(text: str) -> Iterator[_Token]:
    at = 0
    while at < len(text):
        if text[at] == "[":
            close = _closing_square_bracket(text, at)
            if not text[at + 1 : close].strip():
                raise _error(at, "the square brackets are empty", "write a counter's name between them")
            yield _Token("quoted", text[at + 1 : close], at)
            at = close + 1
        elif match := _TOKEN.match(text, at):
            if match.lastgroup != "space":
                yield _Token(match[0] if match["symbol"] else str(match.lastgroup), match[0], at)
            at = match.end()
        else:
            raise _error(at, f"{text[at]!r} has no meaning here", f"the operators are + - * /, or {_QUOTE_IT}")
    yield _Token("end", "", at)


def _closing_square_bracket(text: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(text)):
        depth += (text[at] == "[") - (text[at] == "]")
        if depth == 0:
            return at
    raise _error(opening, "'[' is never closed", "add ']' after the counter's name")


class _Parser:
    """Recursive descent, which recurses only into brackets."""

    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self._next = next(self._tokens)
        self._steps: list[_Step] = []

    def parse(self) -> tuple[_Step, ...]:
        self._expression(depth=0)
        if self._next.kind != "end":
            raise self._stray()
        return tuple(self._steps)

    def _take(self, *kinds: str) -> _Token | None:
        if self._next.kind not in kinds:
            return None
        taken, self._next = self._next, next(self._tokens)
        return taken

    def _expression(self, depth: int) -> None:
        self._product(depth)
        while operator := self._take("+", "-"):
            self._product(depth)
            self._steps.append(_Apply(operator.kind, 2))

    def _product(self, depth: int) -> None:
        self._signed(depth)
        while operator := self._take("*", "/"):
            self._signed(depth)
            self._steps.append(_Apply(operator.kind, 2))

    def _signed(self, depth: int) -> None:
        negative = False
        while self._take("-"):
            negative = not negative
        self._value(depth)
        if negative:
            self._steps.append(_Apply("negate", 1))

    def _value(self, depth: int) -> None:
        if number := self._take("number"):
            if math.isinf(float(number.text)):
                raise _error(number.at, f"the number {number} is too large", "keep it below 1e308")
            self._steps.append(float(number.text))
        elif name := self._take("word", "quoted"):
            if name.kind == "word" and (opening := self._take("(")):
                self._call(name, opening, depth)
            else:
                self._steps.append(name.text)
        elif opening := self._take("("):
            self._inside(opening, depth)
            self._close(opening)
        else:
            raise _error(self._next.at, f"a value is missing before {self._next}", "write a counter or a number there")

    def _call(self, name: _Token, opening: _Token, depth: int) -> None:
        function = name.text.lower()
        if function not in _FUNCTIONS:
            raise _error(name.at, f"{name} is not a function", f"use one of {', '.join(_FUNCTIONS)}, or {_QUOTE_IT}")
        self._inside(opening, depth)
        arity = 1
        while self._take(","):
            self._inside(opening, depth)
            arity += 1
        self._close(opening)
        fewest, most, usage = _FUNCTIONS[function]
        if not fewest <= arity <= most:
            raise _error(name.at, f"{function} has too {'few' if arity < fewest else 'many'} terms", f"write {usage}")
        self._steps.append(_Apply(function, arity))

    def _inside(self, opening: _Token, depth: int) -> None:
        if depth == MAX_NESTING:
            raise _error(opening.at, f"brackets nest more than {MAX_NESTING} deep", "remove some")
        self._expression(depth + 1)

    def _close(self, opening: _Token) -> None:
        if self._next.kind == "end":
            raise _error(opening.at, "'(' is never closed", "add ')'")
        if not self._take(")"):
            raise self._stray()

    def _stray(self) -> ValueError:
        """Explains a token that follows a complete value and cannot."""
        token = self._next
        if token.kind == ")":
            return _error(token.at, "')' closes nothing", "remove it, or add '(' before it")
        if token.kind == ",":
            return _error(token.at, "',' is outside a function", f"write decimals with a point, or {_QUOTE_IT}")
        return _error(token.at, f"an operator is missing before {token}", f"add one of + - * /, or {_QUOTE_IT}")
