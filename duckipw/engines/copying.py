"""When a table that `into` made may be replaced or deleted, on any engine: only if nothing is lost with it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from duckipw.errors import InputError
from duckipw.spec.records import model_of

EDITED = "its rows may have been added to or corrected since they were copied"


class Copy(ABC):
    """An engine answers the questions, and the rules are here."""

    fit: Any  # the engine's StoredFit
    name: str
    origin: str | None  # the source that the rows came from, if that is known
    copied_digest: str | None  # stored formats 1 and 2 have none

    @abstractmethod
    def additions(self) -> list[str]:
        """The columns, indexes and the like that the user added, each as a phrase."""

    @abstractmethod
    def digest_of(self, source: str | None, columns: Sequence[str] | None = None) -> str:
        """Of the source's rows, or with None the copy's; in all columns, or in those of these that they have."""

    @abstractmethod
    def column_digests(self, source: str) -> dict[str, Any]:
        """One for each column, from one reading."""

    @abstractmethod
    def can_see_origin(self) -> bool: ...

    @abstractmethod
    def is_origin(self, source: str) -> bool: ...

    @abstractmethod
    def is_within(self, source: str) -> bool:
        """Whether the source has every row of the copy."""

    @cached_property
    def digest(self) -> str:
        return self.digest_of(None)

    def is_as_copied(self) -> bool:
        """Whether the rows are provably those that were copied."""
        return self.copied_digest is not None and self.digest == self.copied_digest

    def equals(self, source: str) -> bool:
        """Whether the source has exactly the copy's rows."""
        return self.digest_of(source) == self.digest

    def is_behind(self, source: str) -> bool:
        """Whether the source has changed since it was copied, and the copy has not followed.

        A column that differs at every reading, such as now(), counts only if the fit reads it.
        """
        now = self.digest_of(source)
        if now == self.copied_digest or now == self.digest:
            return False
        if self.fit.is_outdated or self.digest_of(source) == now:
            return True
        read = {column.name for column in model_of(self.fit.record).roles.columns}
        first, second = self.column_digests(source), self.column_digests(source)
        compared = [name for name in first if first[name] == second[name] or name in read]
        return self.digest_of(source, compared) != self.digest_of(None, compared)

    def is_vouched_for(self, source: str) -> bool:
        """Whether other evidence shows that a copy without a digest is untouched."""
        return False

    def reason_not_to_replace(self, source: str) -> str | None:
        """An untouched copy follows its source, whatever became of the source's rows."""
        if added := self.additions():
            return f"it would lose {', '.join(added)}, which the source does not have"
        if not self.is_as_copied():
            return None if self.equals(source) or self.is_vouched_for(source) else EDITED
        if self.is_origin(source) or self.is_within(source) or self.can_see_origin():
            return None
        return f"its rows came from {self.origin}, which cannot be seen, so it may be their last copy"

    def reason_not_to_delete(self) -> str | None:
        if added := self.additions():
            return f"it has {', '.join(added)}, which its source does not have"
        if self.origin is None or not self.can_see_origin():
            return "its source cannot be seen, so it may be the last copy of its rows"
        if self.equals(self.origin) or (self.is_as_copied() and self.is_within(self.origin)):
            return None
        return f"its rows differ from those that {self.origin} has now"

    def check_replaceable(self, source: str) -> None:
        if reason := self.reason_not_to_replace(source):
            raise InputError(
                f"{self.name!r} was not copied again, because {reason}. To keep it, run duckipw refit, or choose "
                "another name for into. To discard it, remove it with DROP TABLE and fit again."
            )
