"""The inference stage for estimates along a curve, whose influence comes in pieces: see sql/inference/pieces.sql."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from duckipw.compile.arguments import is_fixed
from duckipw.compile.facts import has_long_terms, unit_of, weight_blocks
from duckipw.compile.parts import Choice, Part, file
from duckipw.compile.stages import CLUSTERED, REPLICATES, RESAMPLES, SPREAD, Stages, refitted


class Pieces(NamedTuple):
    bases: Sequence[str]  # a, or a and b
    tallies: Mapping[str, str]  # what else is summed within and beyond each cut

    def facts(self, **lists: str) -> dict[str, Any]:
        """`lists` are the multipliers of the terms, were phi the weight."""
        powers = [(n - m, m) for n in (2, 4) for m in range(n + 1 if "b" in self.bases else 1)]
        moments = {f"ab_{k}_{m}": " * ".join(["(w * a)"] * k + ["(w * b)"] * m) for k, m in powers}
        multipliers = {f"{name}_w": value for name, value in lists.items()}
        multipliers |= {f"{name}_{base}": f"{value} * {base}" for name, value in lists.items() for base in self.bases}
        totals = {"w": "w", "w_2": "w * w", "w_4": "w * w * (w * w)", **moments, **self.tallies}
        return {"bases": self.bases, "piece_totals": totals, "multipliers": multipliers}


def inference(stages: Stages, kinds: Mapping[str, Pieces]) -> Part:
    """From `influence` and `cuts` to `cut_totals` and `variances`, for these kinds of macro."""
    model = stages.model

    def by_kind(path: str, lists: Mapping[str, str], **facts: Any) -> Part:
        return Choice({f"kind = '{k}'": [file(path, **facts, **pieces.facts(**lists))] for k, pieces in kinds.items()})

    def variances(blocks: list[dict[str, Any]]) -> list[Part]:
        def by_unit(unit: str, corrected: bool) -> list[Part]:
            # A cluster's list of equations would have a place for every level, so those stay with their rows.
            by_row = corrected and has_long_terms(model)
            return [
                by_kind("inference/pieces", {"g": "slope"}, name="gradients", blocks=blocks),
                *[file("inference/directions", blocks=blocks, summed=True)] * bool(blocks),
                by_kind("inference/unit_pieces", {}, unit=unit, corrected=corrected and not by_row),
                file("inference/unit_influence", source="cut_influence", unit="cluster", corrected=by_row),
            ]

        replicates = refitted(unit_of(model)) if blocks else [REPLICATES]
        bootstrap = [*by_unit(unit_of(model), corrected=False), *replicates, *SPREAD]
        if model.roles.cluster:
            usual = [*by_unit("cluster", corrected=bool(blocks)), CLUSTERED]
        else:
            sums = by_kind("inference/pieces", {"g": "slope", "c": "phi_s"}, name="influence_sums", blocks=blocks)
            usual = [sums, file("inference/sandwich", blocks=blocks, shares_rows=False, summed=True)]
        derivatives = [stages.by_estimand("weights/derivatives", blocks=blocks)] if blocks else []
        return [*derivatives, Choice({RESAMPLES: bootstrap}, usual)]

    return Choice({is_fixed(model): variances([])}, variances(weight_blocks(model)))
