"""Arithmetic that runs on NumPy arrays or writes itself as SQL, so that a formula stands once."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckipw.quoting import literal

Value = Any  # a number, an array or a Sql
Values = list[Value]
SUM, PRODUCT, ATOM = range(3)
LARGEST_EXPONENT = 200.0  # keeps squares and products of exponentials finite
# What a double can hold, not a clip: one minus a score must not round to 0, nor a weight's square overflow.
SMALLEST, LARGEST = 1e-100, 1 - 2.0**-53


@dataclass(frozen=True)
class Sql:
    """A numeric SQL expression. Adding 0 and multiplying by 0 or 1 fold away."""

    text: str
    binding: int = ATOM

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: Value) -> Value:
        return self if other == 0 else _join(self, "+", other)

    __radd__ = __add__

    def __sub__(self, other: Value) -> Value:
        return 0 if other == self else self if other == 0 else _join(self, "-", other)

    def __rsub__(self, other: Value) -> Value:
        return _join(other, "-", self)

    def __neg__(self) -> Value:
        return 0 - self

    def __mul__(self, other: Value) -> Value:
        return 0 if other == 0 else self if other == 1 else _join(self, "*", other)

    __rmul__ = __mul__

    def __truediv__(self, other: Value) -> Value:
        return 1 if other == self else self if other == 1 else _join(self, "/", other)

    def __rtruediv__(self, other: Value) -> Value:
        return 0 if other == 0 else _join(other, "/", self)


class Share(Sql):
    """An expression whose value lies strictly between 0 and 1."""


def text(value: Value) -> str:
    return value.text if isinstance(value, Sql) else literal(value)


def _join(left: Value, operator: str, right: Value) -> Sql:
    binding = SUM if operator in "+-" else PRODUCT

    def operand(value: Value, needs: int) -> str:
        return f"({value})" if isinstance(value, Sql) and value.binding < needs else text(value)

    return Sql(f"{operand(left, binding)} {operator} {operand(right, binding + 1)}", binding)


def call(function: str, *arguments: Value) -> Sql:
    return Sql(f"{function}({', '.join(map(text, arguments))})")


def choose(condition: str, then: Value, otherwise: Value) -> Value:
    if then == otherwise:
        return then
    return Sql(f"CASE WHEN {condition} THEN {text(then)} ELSE {text(otherwise)} END")


def indicator(condition: str) -> Sql:
    return Sql(f"CAST({condition} AS DOUBLE)")


def equals(value: Value, number: int) -> Value:
    """1 or 0."""
    return indicator(f"{value} = {number}") if isinstance(value, Sql) else (value == number).astype(float)


def total(values: Iterable[Value]) -> Value:
    """A sum. Long ones are nested, because engines limit the depth of an expression."""
    terms = list(values)
    if len(terms) > 32:
        return total(terms[: len(terms) // 2]) + total(terms[len(terms) // 2 :])
    return sum(terms[1:], terms[0]) if terms else 0


def exp(x: Value) -> Value:
    if isinstance(x, Sql):
        return call("exp", call("least", x, LARGEST_EXPONENT))
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


def logistic(x: Value) -> Values:
    """The shares against and for, at these log odds."""
    if isinstance(x, Sql):
        # Kept off 0 and 1 by sums, because least and greatest each take longer than the exponential.
        return [Share(text(1 / (call("exp", odds) + (1 + 2.0**-52)) + SMALLEST), SUM) for odds in (x, -x)]
    against = exp(-x)
    share = 1 / (1 + against)
    return [(against + 1e-87) * share, share]


def normal_density(x: Value) -> Value:
    return exp(x * x * -0.5) / math.sqrt(2 * math.pi)


def normal_tail(x: Sql) -> Sql:
    """P(Z > x) for x >= 0, to about 13 digits; SQL has no erfc.

    The trapezoidal rule on erfc's integral form, plus the residue of the pole that it passes.
    Near zero the two cancel, and the Taylor series takes over.
    """
    step = 0.78
    nodes = [(k * step) ** 2 for k in range(1, 11)]
    square = x * x
    series = 1 / square + total(2 * math.exp(-node / 2) / (square + node) for node in nodes)
    rate = 2 * math.pi / step
    pole = choose(f"{x} < {literal(rate)}", 1 / (1 - call("exp", x * rate)), 0)
    far = call("exp", square * -0.5) * x * series / rate + pole
    near = 0.5 - x * (1 - square / 6 + square * square / 40) / math.sqrt(2 * math.pi)
    return choose(f"{x} < 0.01", near, far)


def normal_cdf(x: Value) -> Value:
    if isinstance(x, Sql):
        tail = normal_tail(call("abs", x))
        return choose(f"{x} < 0", tail, 1 - tail)
    from scipy.special import ndtr

    return ndtr(np.maximum(x, -20.0))  # never exactly 0, as for exp
