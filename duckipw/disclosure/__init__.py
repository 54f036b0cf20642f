"""The macros' results as they may leave the database, in a report or a published file.

The rule: a figure is shown only if at least MIN_VALUES values stand behind it, and behind its difference from any
figure shown beside it. A value is named only if that many rows hold it. Counts of rows are always shown.
"""

from duckipw.disclosure.results import Answers, Disclosed
from duckipw.disclosure.rules import is_enough, withhold_beside_total
from duckipw.limits import MIN_VALUES
from duckipw.sections.section import Row

__all__ = ["MIN_VALUES", "Answers", "Disclosed", "Row", "is_enough", "withhold_beside_total"]
