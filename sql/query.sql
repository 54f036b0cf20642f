-- Every query is these steps, each reading those before it, and then one final SELECT.
-- Jinja fills in what the fit decides. Directives and slots (see duckipw/queries/marks.py) wait for the call.
WITH source AS NOT MATERIALIZED ({% include "steps/source.sql" %}),
units AS NOT MATERIALIZED ({% include "steps/units.sql" %}),
fingerprints AS ({% include "steps/fingerprints.sql" %}),
guard AS MATERIALIZED ({% include "steps/guard.sql" %}),
contrasts AS ({% include "steps/contrasts.sql" %}),
questions AS MATERIALIZED ({% include "steps/questions.sql" %}),
weightings AS ({% include "steps/weightings.sql" %})
--if live and audits or at_fit or is_balance
, arm_sums AS MATERIALIZED (
--if live or is_store_arm_sums
{% include "steps/arm_sums.sql" %}
--else
SELECT * FROM {{ stored.arm_sums }}
--end
)
--if not is_store_arm_sums and not is_store_fingerprints
, totals AS ({% include "steps/totals.sql" %}),
--if others
other_values AS NOT MATERIALIZED ({% include "steps/other_values.sql" %}),
other_terms AS MATERIALIZED ({% include "steps/other_terms.sql" %}),
term_sums AS ({% include "steps/other_sums.sql" %}),
--else
term_sums AS ({% include "steps/term_sums.sql" %}),
--end
comparisons AS ({% include "steps/comparisons.sql" %})
--if not is_balance
, verdicts AS ({% include "steps/verdicts.sql" %})
--end
--end
--else
, verdicts AS (SELECT * FROM {{ stored.verdicts }})
--end
--if estimates
, cells AS MATERIALIZED ({% include "steps/cells.sql" %}),
{% if pairs %}
--if fit_aware
gradients AS ({% include "steps/gradients.sql" %}),
directions AS ({% include "steps/directions.sql" %}),
--end
{% endif %}
influence AS ({% include "steps/influence.sql" %}),
--if resamples
replicates AS ({% include "steps/replicates.sql" %}),
--end
errors AS ({% include "steps/errors.sql" %}),
results AS ({% include "steps/results.sql" %})
--if is_bootstrap or is_heterogeneity
, draws AS ({% include "steps/draws.sql" %})
--end
--end
--if wants_ks
, distances AS ({% include "steps/distances.sql" %})
--end
{% for name in finals %}
--if is_{{ name }}{{ " or is_placebo" if name == "effect" else "" }}
{% include name ~ ".sql" %}
--end
{% endfor %}
--if is_store_fingerprints or is_store_changes
SELECT * FROM fingerprints
--end
{% for name in ["arm_sums", "verdicts"] %}
--if is_store_{{ name }}
SELECT * FROM {{ name }}
--end
{% endfor %}
{% if capped %}
--if is_store_caps
{% include "steps/caps.sql" %}
--end
{% endif %}
