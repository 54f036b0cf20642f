"""The catalogue of reason codes: each one's status, and the sentence that explains it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from duckipw import limits

MILD = ("ok", "unadjusted", "unstable")  # these give way to any worse status, so that accepting one hides nothing
STATUSES = (*MILD, "weak_overlap", "imbalanced", "no_overlap", "too_few_rows", "failed")  # from best to worst
NO_ESTIMATE = ("too_few_rows", "no_overlap", "failed")


@dataclass(frozen=True)
class Reason:
    stage: str
    message: str
    status: str | None = None  # without one, it only informs

    def explained(self, **figures: object) -> str:
        return self.message.format(**vars(limits), **figures)


# messages.toml has the core's codes, and an estimator may keep its own in a file beside it.
_FILES = sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: (path.stem != "messages", path))
REASONS = {
    code: Reason(stage, entries[entry.get("like", code)]["message"], entry.get("status"))
    for path in _FILES
    for stage, entries in tomllib.loads(path.read_text(encoding="utf-8")).items()
    for code, entry in entries.items()
}


def worded(code: str, wording: str) -> str:
    """The entry that has a code's sentence for one kind of fit, such as "_in_trial", or else the code's own."""
    return code + wording if code + wording in REASONS else code
