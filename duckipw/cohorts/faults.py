"""The sentence for each column of sql/cohort/faults.sql. `{}` is the column's value."""

MOST_CAMPAIGNS = 1000

FAULTS = {
    "no_events": "events has no rows with a unit. Check the table.",
    "no_sends": "exposures has no rows, so nobody was treated. Check the table.",
    "no_units": "units has no rows. Check the table.",
    "broken_events": "{:,} of the events lack a time, a basket or a value, or have one that is not finite. Fill them "
    "in or leave them out in a SELECT, and pass that as events.",
    "broken_sends": "{:,} of the exposures lack a unit, a campaign or a time, so a treated unit could pass for a "
    "control. Fill them in or leave them out in a SELECT, and pass that as exposures.",
    "repeated_units": "{:,} of the rows of units repeat a unit or name none. Give it one row for each unit.",
    "undated_units": "{:,} of the units have events and no since. Fill it in, or leave out since to count each unit "
    "as a customer from its first event.",
    "undated_campaign": "The campaign {!r} has no start in campaigns, or more than one. Give each campaign one; to "
    "build only some, pass only.",
    "unknown_campaign": "only names {!r}, and there is no such campaign. Check its spelling.",
    "many_campaigns": f"There are {{:,}} campaigns, and a cohort holds at most {MOST_CAMPAIGNS:,}. Check that campaign "
    "is the right column, or choose some with only.",
    "early_sends": "The campaign {!r} was sent before its start, so its effect would reach the covariates. Correct "
    "the start or the timezone, or leave out campaigns and start to begin at the first send.",
    "late_sends": "A campaign reached its units over {0} days. If the list was fixed before the first send, pass "
    "send_days={0}. If what units did meanwhile decided who got it, that would pass for an effect: make each day's "
    "sends a campaign of their own.",
    "dates_as_times": "The events' times are all midnight and a campaign starts later in its day, so that day's "
    "events would reach the covariates. Cast the time to DATE in a SELECT, and pass that as events.",
}
