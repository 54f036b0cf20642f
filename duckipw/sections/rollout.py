"""The event study of a roll-out."""

from duckipw.sections.section import INTERVAL, SIZES, Curve, Section

SECTIONS = [
    Section(
        "event_study",
        "Before and after the start",
        "Each cohort's change is compared with that of similar units that were not yet treated. Event time counts the "
        "periods since a cohort began. Before 0 there should be no effect, and the band should hold 0 throughout.",
        lambda request, arguments: request.get("design") == "rollout",
        keys={"event_time": "INTEGER", "cohort": "VARCHAR", "time": "VARCHAR"},
        figures={"estimate": "Effect", **INTERVAL, "band_low": "Band from", "band_high": "Band to"}
        | dict.fromkeys(["pretrend_p_value", "lift", "mean_treated", "mean_control"], "")
        | SIZES
        | {"n_treated": "Treated units", "max_abs_smd": "Largest SMD"},
        curve=Curve("event_time", joined=False, band=True, arguments={"aggregate": "event_time"}),
        # The cohorts share controls, so the differences between their audits would tell of a few units.
        replaces_audits=True,
    )
]
