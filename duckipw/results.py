"""The object that `fit` and `load` return: one method for each macro."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import literal
from duckipw.spec.calls import ARGUMENTS, MACROS


def _method(macro: str) -> Callable[..., Any]:
    def call(self: "Fit", outcome: Any = None, **arguments: Any) -> Any:
        return self.query(macro, outcome=outcome, **arguments)

    call.__name__ = macro
    listed = "".join(f"\n    {name}: {ARGUMENTS[name].help}" for name in MACROS[macro].options)
    call.__doc__ = f"{MACROS[macro].help}\n{listed}"
    return call


class Fit(ABC):
    """Each method calls the macro of its name, and returns the engine's own relation."""

    def __init__(self, table: str, name: str | None, request: Mapping[str, Any], arms: list[str]) -> None:
        self.table = table  # as SQL would name it
        self.name = name
        self.request = request  # the arguments of the fit
        self.arms = arms  # the treatment's values, the control first

    if TYPE_CHECKING:

        def __getattr__(self, macro: str) -> Callable[..., Any]: ...

    def refit_bootstrap(self, outcome: Any = None, **arguments: Any) -> Any:
        """Like `bootstrap`, but each replicate refits the models in full. For small samples."""
        raise InputError("refit_bootstrap needs a DuckDB fit. Use bootstrap, which is as good on a large sample.")

    def report(self, path: Any, **arguments: Any) -> Any:
        """Write one self-contained HTML file. Takes the arguments of the effect macros, estimand, and these.

        Args:
            title: the page's title.
            labels: what to call each column, as {"y": "Spend"}.
            unit: the first outcome's, such as "$"; or each outcome's and that of "cost". "%" marks a rate.
            cost, margin: those of `roi`, to say whether the treatment paid.
            rule_sql, rank_sql, bins: those of `policy` and `uplift`, to say whom to treat.
            placebo: outcomes that the treatment cannot have changed. An effect on one changes the verdict.
            placebo_fit: the fit on this table that the placebo tests; default: this one.
            other_fits: False leaves out the table's other fits.
            one_page: only the answer and its checks, on one printed page.
        """
        from duckipw.report import write_report

        return write_report(self, path, **arguments)

    def plot(self, name: str, **arguments: Any) -> Any:
        """One of the report's plots, as a matplotlib figure."""
        from duckipw.report import plot

        return plot(self, name, **arguments)

    def _repr_html_(self) -> str:
        from duckipw.report import summary_html

        return summary_html(self)

    def query(self, macro: str, **arguments: Any) -> Any:
        """The relation of any macro, named without its ipw_."""
        return self._relation(macro, self._checked(macro, arguments))

    def rows(self, macro: str, **arguments: Any) -> list[dict[str, Any]]:
        """A macro's whole result, on any engine. Unlike a relation's, its errors are all IpwErrors."""
        return self._rows(macro, self._checked(macro, arguments))

    def sql(self, macro: str, **arguments: Any) -> str:
        """The whole query behind a macro's result."""
        return self._sql(macro, self._checked(macro, arguments))

    def call(self, macro: str, **arguments: Any) -> str:
        """The call as a SQL user would write it."""
        return f"SELECT * FROM {self._call(macro, self.table, self._checked(macro, arguments))}"

    def show(self, macro: str | None = None, **arguments: Any) -> None:
        """Print a macro's result as a table that fits the screen; by default, the fit's own effect."""
        from duckipw import printing

        macro = macro or printing.own_macro(self)
        printing.table(macro, self.rows(macro, **arguments), arguments)

    def others(self) -> list["Fit"]:
        """The table's other fits."""
        return []

    @abstractmethod
    def is_binary(self, outcome: str) -> bool:
        """Whether an outcome has no values but 0 and 1, so that its mean is a rate."""

    def __repr__(self) -> str:
        from duckipw.printing import summary

        named = f" named {self.name!r}" if self.name else ""
        return f"duckipw fit{named} of {self.request['treatment']!r} on {self.table}\n{summary(self)}"

    def _call(self, macro: str, table: str, arguments: Mapping[str, Any]) -> str:
        named = "".join(
            f", {name} := {literal(value)}"
            for name, value in {**arguments, "fit": self.name}.items()
            if value is not None
        )
        return f"ipw_{macro}({literal(table)}{named})"

    def _checked(self, macro: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if macro not in MACROS:
            raise InputError(f"There is no macro {macro!r}. {did_you_mean(macro, MACROS)}")
        # tolist turns NumPy's and pandas' values into Python's.
        given = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in arguments.items() if v is not None}
        accepted = MACROS[macro].options
        for name, value in given.items():
            if name not in accepted:
                raise InputError(f"ipw_{macro} has no argument {name!r}. {did_you_mean(name, accepted)}")
            if isinstance(value, list | tuple) and not ARGUMENTS[name].is_list:
                raise InputError(f"{name} takes one value, not a list; got {value!r}.")
        return given

    @abstractmethod
    def _relation(self, macro: str, arguments: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def _rows(self, macro: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _sql(self, macro: str, arguments: Mapping[str, Any]) -> str: ...


for _macro in MACROS:
    setattr(Fit, _macro, _method(_macro))
