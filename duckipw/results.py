"""The object that `fit` and `load` return: one method for each macro."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from duckipw import columns, macros
from duckipw.calls import ARGUMENTS, MACROS
from duckipw.connections import open_for_reading, translated
from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import identifier, literal
from duckipw.registry import StoredFit


def _method(macro: str) -> Callable[..., Any]:
    def call(self: "Fit", outcome: Any = None, **arguments: Any) -> Any:
        return self.query(macro, outcome=outcome, **arguments)

    call.__name__ = macro
    listed = "".join(f"\n    {name}: {ARGUMENTS[name].help}" for name in MACROS[macro].arguments if name != "fit")
    call.__doc__ = f"{MACROS[macro].help}\n{listed}"
    return call


class Fit(ABC):
    """Each method calls the macro of its name, and returns the engine's own relation."""

    def __init__(self, table: str, name: str | None, request: Mapping[str, Any], arms: list[str]) -> None:
        self.table = table  # as SQL would name it
        self.name = name
        self.request = request  # the arguments of the fit
        self.arms = arms  # the treatment's values, the control first

    att = _method("att")
    ate = _method("ate")
    atu = _method("atu")
    ato = _method("ato")
    atm = _method("atm")
    effects = _method("effects")
    means = _method("means")
    bootstrap = _method("bootstrap")
    heterogeneity = _method("heterogeneity")
    placebo = _method("placebo")
    sensitivity = _method("sensitivity")
    influence = _method("influence")
    balance = _method("balance")
    diagnostics = _method("diagnostics")
    weights = _method("weights")
    model = _method("model")
    calibration = _method("calibration")
    overlap = _method("overlap")

    def refit_bootstrap(self, outcome: Any = None, **arguments: Any) -> Any:
        """Like `bootstrap`, but each replicate refits the models in full. For small samples."""
        from duckipw.refitting import refit_bootstrap

        return refit_bootstrap(self, outcome=outcome, **arguments)

    def report(self, path: Any, **arguments: Any) -> Any:
        """Write one self-contained HTML file. Takes the arguments of the effect macros, and estimand."""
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

    def __repr__(self) -> str:
        named = f" named {self.name!r}" if self.name else ""
        return f"<duckipw fit{named} of {self.request['treatment']!r} on {self.table}>"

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
        given = {name: value for name, value in arguments.items() if value is not None}
        accepted = [name for name in MACROS[macro].arguments if name != "fit"]
        for name in given:
            if name not in accepted:
                raise InputError(f"ipw_{macro} has no argument {name!r}. {did_you_mean(name, accepted)}")
        return given

    @abstractmethod
    def _relation(self, macro: str, arguments: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def _rows(self, macro: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _sql(self, macro: str, arguments: Mapping[str, Any]) -> str: ...


class DuckFit(Fit):
    """Given a path, it holds the file open only as long as one of its relations lives."""

    def __init__(self, database: Any, stored: StoredFit) -> None:
        table = stored.table
        parts = [table.name] if table.schema == "main" else [table.schema, table.name]
        if isinstance(database, duckdb.DuckDBPyConnection):
            ((current,),) = database.execute("SELECT current_database()").fetchall()
            parts = parts if current == table.catalog else [table.catalog, table.schema, table.name]
        plain = ".".join(part if part.isidentifier() else identifier(part) for part in parts)
        super().__init__(plain, stored.name, stored.record["request"], stored.record["arms"])
        self.database, self.stored = database, stored

    def connection(self) -> duckdb.DuckDBPyConnection:
        return (
            self.database if isinstance(self.database, duckdb.DuckDBPyConnection) else open_for_reading(self.database)
        )

    def _statement(self, macro: str, arguments: Mapping[str, Any]) -> str:
        table = self.stored.table
        return f"SELECT * FROM {identifier(table.catalog, 'main')}.{self._call(macro, table.sql, arguments)}"

    @contextmanager
    def _explained(self, arguments: Mapping[str, Any]) -> Iterator[None]:
        """As our errors; and for an unknown column, with the nearest name."""
        with translated():
            try:
                yield
            except duckdb.BinderException:
                types = dict.fromkeys(self.connection().sql(f"FROM {self.stored.table.sql}").columns, "")
                for role in ("outcome", "per", "segment", "covariates"):
                    names = arguments.get(role, ())
                    for name in names if isinstance(names, list | tuple) else [names]:
                        columns.require(types, str(name), role)
                raise

    def _relation(self, macro: str, arguments: Mapping[str, Any]) -> duckdb.DuckDBPyRelation:
        with self._explained(arguments):
            return self.connection().sql(self._statement(macro, arguments))

    def _rows(self, macro: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
        with self._explained(arguments):
            result = self.connection().execute(self._statement(macro, arguments))
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def _sql(self, macro: str, arguments: Mapping[str, Any]) -> str:
        named = {"estimand": MACROS[macro].estimand, **arguments}
        with translated():
            call = macros.router_call(self.stored.table, self.name, literal(MACROS[macro].kind), named)
            return str(self.connection().execute(f"SELECT {call}").fetchall()[0][0])
