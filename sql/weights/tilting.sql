-- The tilting function h, which picks the population (Li, Morgan and Zaslavsky 2018; Li and Li 2019).
-- p[a] is the probability of arm a. With two arms and the score e = p[1]:
--
--           h                a treated row weighs   a control weighs
--   ATT     e                1                      e / (1 - e)
--   ATU     1 - e            (1 - e) / e            1
--   ATE     1                1 / e                  1 / (1 - e)
--   ATO     e (1 - e)        1 - e                  e
--   ATM     min(e, 1 - e)
--
-- The focal arm is the treated one for the ATT, and the control for the ATU. For "odds", see diagnostics/odds.sql.
{% macro h(population) %}
{% if population.estimand in ["ATT", "ATU"] %}{{ p[population.focal] }}
{% elif population.estimand == "ATE" %}1e0
{% elif population.estimand == "ATO" %}1 / (1 / {{ p | join(" + 1 / ") }})
{% elif population.estimand == "ATM" %}least({{ p | join(", ") }})
{% elif population.estimand == "odds" %}CASE arm WHEN 0 THEN {{ p[1] }} ELSE {{ p[0] }} END
{% endif %}
{% endmacro %}

-- The derivative of ln h, given d[a], the derivative of ln p[a].
{% macro log_slope_of_h(population, d) %}
{% if population.estimand in ["ATT", "ATU"] %}{{ d[population.focal] }}
{% elif population.estimand == "ATE" %}0
{% elif population.estimand == "ATO" %}h * (0{% for a in arms %} + ({{ d[a] }}) / {{ p[a] }}{% endfor %})
{% elif population.estimand == "ATM" %}(0{% for a in arms %} + CASE h WHEN {{ p[a] }} THEN {{ d[a] }} ELSE 0 END{% endfor %})
    / (0e0{% for a in arms %} + CASE h WHEN {{ p[a] }} THEN 1 ELSE 0 END{% endfor %})
{% endif %}
{% endmacro %}

-- How much a row counts in the population: the ATO's and the ATM's are themselves weightings by h.
{% macro membership(population) %}
{% if population.estimand in ["ATT", "ATU"] %}CAST(arm = {{ population.focal }} AS DOUBLE)
{% elif population.estimand in ["ATO", "ATM"] %}h
{% else %}1e0
{% endif %}
{% endmacro %}
