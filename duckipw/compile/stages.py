"""The stretches of a query that the macros' plans share. A call only ever chooses among whole steps."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from duckipw import limits
from duckipw.compile import amendments, arguments, baselines, bias, fingerprints, transport
from duckipw.compile.arguments import DROPS, POOLED, SEGMENTED
from duckipw.compile.facts import has_long_terms, outcome_blocks, unit_of, weight_blocks
from duckipw.compile.parts import ASKED, Choice, Part, among, file, when
from duckipw.spec.calls import ARGUMENTS
from duckipw.spec.model import Model

RESAMPLES = "(se = 'bootstrap' OR kind IN ('bootstrap', 'heterogeneity'))"
# The macros whose sums allow for a frequency. Any other gets the rows repeated.
_COUNTING = "effect placebo means sensitivity influence balance diagnostics model calibration overlap roi"
READS_COUNTS = among(_COUNTING.split())
ZEROES = "missing_outcome = 'zero'"
HAS_OTHERS = "covariates <> ''"

# The ways from `unit_influence` to `variances`.
CLUSTERED: Part = file("inference/clustered", name="variances", source="unit_influence")
REPLICATES: Part = file("inference/bootstrap", name="replicates")
SPREAD: list[Part] = [file("inference/clustered", name="bucket_variances", source="buckets"), file("inference/spread")]
BOOTSTRAP = [REPLICATES, *SPREAD]


def refitted(unit: str) -> list[Part]:
    """Gives `replicates` from an influence that does not yet allow for the fitted coefficients."""
    return [file("inference/bootstrap", name="reweighted"), file("inference/refitted", unit=unit)]


def by_scale(*paths: str) -> Part:
    scales = ARGUMENTS["scale"].choices
    return Choice({f"scale = '{scale}'": [file(path, scale=scale) for path in paths] for scale in scales})


class Stages:
    """Each stage is made once, so that the dispatcher holds it once, however many plans list it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.doubly_robust = arguments.is_doubly_robust(model)
        self.differenced = baselines.has_baseline(model)

    @cached_property
    def rows(self) -> list[Part]:
        """From the user's table to `units`, behind the guard."""
        model = self.model
        numbered = "kind = 'influence'"
        numbered += f" OR {RESAMPLES}" * (not model.roles.unit)
        numbered += f" OR per <> '' AND {self.doubly_robust}" * bool(model.modelled_outcomes)
        return [
            arguments.values(model),
            arguments.outcome_names(model),
            Choice({numbered: [file("rows/source", numbered=True)]}, [file("rows/source", numbered=False)]),
            ASKED,
            *amendments.of_asked(model),
            self._guard(),
            self._units(),
            *([self._counted()] if model.roles.frequency else []),
        ]

    def _units(self, **facts: Any) -> Part:
        drop, zero, plain = ([file("rows/units", missing=missing, **facts)] for missing in ("drop", "zero", None))
        return Choice({DROPS: drop, ZEROES: zero}, plain)

    def _counted(self) -> Part:
        repeats = f"NOT {READS_COUNTS}"
        if not self.model.roles.cluster:  # or a row's copies are in one unit
            repeats += f" OR {RESAMPLES} OR per <> '' AND {self.doubly_robust} AND kind <> 'influence'"
        return Choice(
            {"kind = 'weights'": [file("rows/counted", rows="all")], repeats: [file("rows/counted", rows="repeated")]},
            [file("rows/counted", rows="counted")],
        )

    def _guard(self, **guarded: Any) -> Part:
        """`guarded` are the facts of the user's table, where that is not what was fitted."""

        def checked(digest: str, outcomes: list[dict[str, Any]]) -> list[Part]:
            facts: dict[str, Any] = {**guarded, "digests": [digest], "outcomes": outcomes}
            counted = [file("rows/segment_count"), file("rows/guard", segmented=True, **facts)]
            guard = Choice({SEGMENTED: counted}, [file("rows/guard", segmented=False, **facts)])
            return [file("rows/fingerprints", by_group=False, **facts), guard]

        def by(digest: str) -> Part:
            outcomes = guarded.get("outcomes") or fingerprints.outcomes(self.model)
            modelled = [outcome for outcome in outcomes if not outcome["settings"]]
            uses_models = f"{self.doubly_robust} AND {arguments.ESTIMATES}"
            options = {uses_models: modelled} if modelled else {}
            if misread := guarded.get("misread", fingerprints.may_be_misread(self.model)):
                both = {f"{misread} AND {uses_models}": outcomes} if modelled else {}
                options = both | {misread: outcomes[len(modelled) :]} | options
            return Choice({test: checked(digest, listed) for test, listed in options.items()}, checked(digest, []))

        if self.model.canary is None:
            return by("hashed")
        return Choice({f"{fingerprints.CANARY} = {self.model.canary}": [by("hashed")]}, [by("checksum")])

    @cached_property
    def weights(self) -> list[Part]:
        """From `units` to `weighted`."""
        return [self.by_estimand("weights/weighted", self._widened), *amendments.of_arms(self.model, "weighted")]

    @cached_property
    def _widened(self) -> str | None:
        """With another control, an ATT may be what the fit calls the ATU, and the reverse."""
        return f"{amendments.OTHER_CONTROL} AND estimand IN ('att', 'atu')" if self.model.method.arms > 2 else None

    @cached_property
    def contrast_names(self) -> Part:
        return Choice({}, [self.by_estimand("rows/contrast_names"), *amendments.of_arms(self.model, "contrast_names")])

    @cached_property
    def is_judged(self) -> str:
        """Whether the fit has stored this call's balance and verdicts."""
        main = ("main", *map(str.lower, self.model.main_estimands))
        swapped = f" OR {amendments.OTHER_CONTROL}" * (self.model.method.arms > 2)
        return f"estimand IN {main} AND NOT ({SEGMENTED} OR {HAS_OTHERS} OR {POOLED} OR {DROPS}{swapped})"

    @cached_property
    def audit(self) -> Part:
        """Gives `comparisons`, unless they are stored."""
        model = self.model
        compared = [file("diagnostics/long_sums", name="long_sums"), file("diagnostics/comparisons", long=True)]
        terms: dict[str, list[Part]] = {
            HAS_OTHERS: [arguments.covariate_names(), file("diagnostics/other_terms"), *compared]
        }
        if model.roles.by:
            terms[POOLED] = [file("diagnostics/terms", pooled=True), *compared]
        plain = compared if has_long_terms(model) else [file("diagnostics/comparisons", long=False)]
        return when(
            f"NOT ({self.is_judged})",
            self.contrast_names,
            file("diagnostics/arm_sums", name="arm_sums", plain="base_weight * "),
            Choice(terms, [file("diagnostics/terms", pooled=False), *plain]),
        )

    @cached_property
    def verdicts(self) -> Part:
        return Choice(
            {self.is_judged: [self._stored("verdicts")]},
            [file("diagnostics/figures"), transport.listing(self.model, partial(file, "diagnostics/verdicts"))],
        )

    @cached_property
    def balance(self) -> Part:
        distances = Choice(
            {HAS_OTHERS: [file("diagnostics/distances", others=True)]}, [file("diagnostics/distances", others=False)]
        )
        table = Choice(
            {"ks = 'true'": [distances, file("results/balance", ks=True)]}, [file("results/balance", ks=False)]
        )
        return Choice({}, [when(self.is_judged, self._stored("comparisons")), table])

    @cached_property
    def estimator(self) -> Part:
        """Gives `estimates` and `influence`."""

        def augmented(modelled: bool, differenced: bool) -> list[Part]:
            return [file("estimators/aipw", modelled=modelled, differenced=differenced)]

        options = {self.doubly_robust: augmented(True, bool(self.model.roles.baselines))}
        options = (options if self.model.modelled_outcomes else {}) | {self.differenced: augmented(False, True)}
        return Choice({}, [Choice(options, [file("estimators/hajek")]), *amendments.of_arms(self.model, "influence")])

    @cached_property
    def inference(self) -> Part:
        """From any `influence` to `variances`. The blocks are the coefficients that the estimate depends on."""
        model, options = self.model, dict[str, Sequence[Part]]()
        of_weights, of_outcome = weight_blocks(model), outcome_blocks(model)
        options[arguments.is_fixed(model)] = [self._variances([])]
        if of_outcome:
            # Models of two outcomes have no stored covariance.
            both = of_weights + of_outcome + outcome_blocks(model, of_per=True)
            options[f"{self.doubly_robust} AND per <> ''"] = [self._variances(both, has_covariance=False)]
            options[self.doubly_robust] = [self._variances(of_weights + of_outcome)]
        return Choice(options, [self._variances(of_weights)])

    def _variances(self, blocks: list[dict[str, Any]], has_covariance: bool = True) -> Part:
        model, clustered = self.model, bool(self.model.roles.cluster)
        derivatives = [self.by_estimand("weights/derivatives", self._widened, blocks=blocks)] if blocks else []
        directions = [file("inference/directions", blocks=blocks)] if blocks else []

        def by_unit(unit: str, corrected: bool = bool(blocks)) -> Part:
            return file("inference/unit_influence", unit=unit, corrected=corrected)

        def sandwich(unit: str) -> list[Part]:
            return [*directions, by_unit(unit), CLUSTERED]

        unit = unit_of(model)
        together, apart = [by_unit(unit), REPLICATES], [by_unit(unit, False), *refitted(unit)]
        bootstrap = [*directions, Choice({SEGMENTED: apart} if blocks else {}, together), *SPREAD]
        options: dict[str, Sequence[Part]] = {RESAMPLES: bootstrap, "kind = 'influence'": sandwich("row_id")}
        one_scan: list[Part] = [file("inference/sandwich", blocks=blocks, shares_rows=True)]
        if not model.modelled_outcomes:
            one_scan = [
                Choice({self.differenced: one_scan}, [file("inference/sandwich", blocks=blocks, shares_rows=False)])
            ]
        row = f"row_id * {limits.MAX_REPEATED_ROWS} + copy_id" if model.roles.frequency else "row_id"
        usual = sandwich("cluster") if clustered else one_scan if has_covariance else sandwich(row)
        return Choice({}, [*derivatives, Choice(options, usual)])

    @cached_property
    def critical(self) -> Part:
        usual = f"level = '{ARGUMENTS['level'].default}'"
        return Choice({usual: [file("inference/critical", usual=True)]}, [file("inference/critical", usual=False)])

    @cached_property
    def biases(self) -> Part:
        return bias.biases(self.model, self.is_judged, self.doubly_robust)

    @cached_property
    def judgement(self) -> list[Part]:
        """From `estimates`, `variances` and `verdicts` to `judged`."""
        checks = [self.biases]
        if self.model.request.auto:
            widened, same = (file("estimators/auto", shifted=shifted) for shifted in (True, False))
            checks.append(Choice({self.doubly_robust: [widened]}, [same]))
        judged = by_scale("inference/contrasts", "diagnostics/judged")
        return [Choice({}, [self.critical, *checks, judged, amendments.of_judged()])]

    def _stored(self, name: str) -> Part:
        return transport.listing(self.model, partial(self.by_estimand, "rows/stored", name=name))

    def by_estimand(self, path: str, widened: str | None = None, **facts: Any) -> Part:
        """The file, for the populations of the estimand that the call asks for; if `widened`, for the main ones."""
        model = self.model
        asked = {f"estimand = '{name.lower()}'": (name,) for name in model.estimands}
        main = {" OR ".join(filter(None, ["estimand = 'main'", widened])): model.main_estimands}
        return Choice(
            {
                condition: [file(path, populations=model.populations(estimands), **facts)]
                for condition, estimands in (main | asked).items()
            }
        )
