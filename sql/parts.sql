-- Pieces that several templates share. A cell is one group and segment; without either it is 0.

{% macro same_cell(one, other) -%}
{{ one }}.cell_group = {{ other }}.cell_group AND {{ one }}.cell_segment IS NOT DISTINCT FROM {{ other }}.cell_segment
{%- endmacro %}

-- A row's cell. Constants stay out of GROUP BY ALL, which then has fewer keys to hash.
{% macro cell() %}
{{ "$cell_group" if by else "0" }} AS cell_group,
--if segmented
segment
--else
0
--end
AS cell_segment
{%- endmacro %}

-- The by and segment columns of a result, under their own names, and the join that finds them.
{% macro cell_columns(with_segment=true) %}
{% if by %}
--if not across
{% for name in by %}by_{{ loop.index0 }} AS {{ name }}, {% endfor %}

--end
{% endif %}
{% if with_segment %}
--if segmented
cell_segment AS $segment_name,
--end
{% endif %}
{% endmacro %}

{% macro join_groups() %}
{% if by %}
LEFT JOIN (SELECT group_id AS listed_group{% for name in by %}, by_{{ loop.index0 }}{% endfor %} FROM {{ stored.groups }}) AS listed
    ON listed_group = cell_group
{% endif %}
{% endmacro %}

-- A column that stands once for each arm, as name_0, name_1 and so on, picked by the column arm.
{% macro of_arm(name, by="arm") -%}
{% if arms | length == 2 %}{{ name }}_1{% else %}CASE {{ by }}{% for a in arms[1:] %} WHEN {{ a }} THEN {{ name }}_{{ a }}{% endfor %} END{% endif %}
{%- endmacro %}

-- Two means compared on the scale that the call asks for; ratios as logarithms.
{% macro on_scale(treated, control, difference) -%}
--if on_difference
{{ difference }}
--else
CASE WHEN least({{ treated }}, {{ control }}) > 0
--if on_ratio
    THEN ln({{ treated }} / {{ control }})
--else
    AND greatest({{ treated }}, {{ control }}) < 1 THEN ln({{ treated }} / (1 - {{ treated }}) / {{ control }} * (1 - {{ control }}))
--end
END
--end
{%- endmacro %}

{% macro from_scale(value) -%}
--if not on_difference
exp
--end
({{ value }})
{%- endmacro %}

-- Each row against each row of `asked`, with its outcome y, its weight w_a in each arm's mean and its weight
-- in the target population. `match` pairs them; `inside` is false for a row that only helped to fit the model.
{% macro weighted(asked, match="true", inside=none, everyone=false) %}
SELECT *, {% for weight in weights %}{{ weight }} AS w_{{ loop.index0 }}, {% endfor %}{{ target }} AS target
FROM (
    SELECT *,
--if reads_outcomes
        {% for value in ["y", "per"] %}
--if {{ "reads_outcomes" if value == "y" else "has_per" }}
--if fills
        coalesce(nullif(raw_{{ value }}, CAST('nan' AS DOUBLE)), 0)
--else
        {{ "CASE WHEN observed = 1 THEN raw_" ~ value ~ " ELSE 0 END" if censoring else "raw_" ~ value }}
--end
        AS {{ value }},
        {% if predictions %}
--if aipw
--if drops
        CAST(coalesce(NOT isnan(raw_{{ value }}), false) AS DOUBLE)
--else
        {{ "observed" if censoring else "1" }}
--end
        AS {{ value }}_known,
        {% for a in arms %}
        CASE {{ "outcome_model" if value == "y" else "$per_model" }}
            {%- for outcome in predictions %} WHEN {{ loop.index0 }} THEN predicted_{{ loop.index0 }}_{{ a }}{% endfor %} END AS {{ value }}_hat_{{ a }},
        {% endfor %}
--end
        {% endif %}
--end
        {% endfor %}
--end
        {{ "CASE WHEN scored THEN sample_weight ELSE 0 END" if everyone and not all_scored else "sample_weight" }}
--if drops
        * CAST(coalesce(NOT isnan(raw_y) AND NOT isnan(raw_per), false) AS DOUBLE)
--end
        {% if inside %}
--if segmented
        * CAST({{ inside }} AS DOUBLE)
--end
        {% endif %}
        AS share
    FROM (
        SELECT units.*, asked.*
--if reads_outcomes
            , $outcome AS raw_y
--end
            {% if capped %}
--if is_store_caps
            , CAST('inf' AS DOUBLE) AS cap
        FROM units JOIN {{ asked }} AS asked ON {{ match }}
--else
            , coalesce(cap, CAST('inf' AS DOUBLE)) AS cap
        FROM units JOIN {{ asked }} AS asked ON {{ match }}
        LEFT JOIN {{ stored.caps }} ON cap_group = group_id AND cap_estimand = estimand AND cap_focal = focal
--end
            {% else %}
        FROM units JOIN {{ asked }} AS asked ON {{ match }}
            {% endif %}
        {% if not everyone and not all_scored %}
        WHERE scored
        {% endif %}
    )
)
{% endmacro %}

-- A row's fitted inputs as one hash, and as one number for a version of the engine that hashes differently.
{% macro prints() %}
--if at_fit or hashes_agree
hash({{ hashed | join(", ") }}) AS row_hash,
--end
--if at_fit or not hashes_agree
{{ mixed }} AS mixed,
--end
{% for outcome in modelled %}
--if at_fit or aipw
{{ outcome.value }} AS modelled_{{ loop.index0 }},
--end
{% endfor %}
{% endmacro %}

-- Their sums, which do not depend on the rows' order; and one more of each for each modelled outcome.
{% macro print_sums() %}
--if at_fit or hashes_agree
sum(hash(row_hash)) AS hashed,
{% for outcome in modelled %}
--if at_fit or aipw
sum(hash(hash(row_hash, modelled_{{ loop.index0 }}))) AS hashed_{{ loop.index0 }},
--end
{% endfor %}
--end
--if at_fit or not hashes_agree
sum(sqrt(1 + mixed * mixed)) AS checksum,
{% for outcome in modelled %}
--if at_fit or aipw
sum(sqrt(1 + mixed * mixed) * sqrt(abs(coalesce(modelled_{{ loop.index0 }}, 0.7) + 0.3))) AS checksum_{{ loop.index0 }},
--end
{% endfor %}
--end
{% endmacro %}

{% macro centred(term) %}{{ "(x_" ~ term.j ~ " - " ~ term.offset ~ ")" if term.offset else "x_" ~ term.j }}{% endmacro %}

{% macro weight() %}({% for a in arms %}w_{{ a }}{{ "" if loop.last else " + " }}{% endfor %}){% endmacro %}

-- Pairs a row with the cells that it is in.
{% macro in_cell() %}
{{ "$cell_group = cell_group" if by else "true" }}
--if segmented
AND segment IS NOT DISTINCT FROM cell_segment
--end
{% endmacro %}

-- A row's part in each arm's mean, with the models taken as known: own_a through its weight, and, in the
-- doubly robust estimator, spread_a through its prediction.
{% macro contributions(asked, match, inside=none) %}
SELECT *
    {% for a in arms %}
    , w_{{ a }} * (y - mean_{{ a }}
--if has_per
        * per
--end
    {% if predictions %}
--if aipw
        - {{ centred_prediction(a) }}) * unit_{{ a }} AS own_{{ a }},
    target * {{ centred_prediction(a) }} / target_sum / per_mean_{{ a }} AS spread_{{ a }}
--else
    ) * unit_{{ a }} AS own_{{ a }}, 0 AS spread_{{ a }}
--end
    {% else %}
    ) * unit_{{ a }} AS own_{{ a }}
    {% endif %}
    {% endfor %}
FROM ({{ weighted(asked, match, inside) }})
{% endmacro %}

{% macro centred_prediction(a) %}
(y_hat_{{ a }} - y_hat_mean_{{ a }}
--if has_per
    - mean_{{ a }} * (per_hat_{{ a }} - per_hat_mean_{{ a }})
--end
)
{%- endmacro %}

-- For each contrast, the rows of its two arms and their probability of its treated arm.
{% macro pairwise(rows) %}
SELECT *, CAST(arm > 0 AS INTEGER) AS is_treated,
    {% if arms | length == 2 %}
    score AS pair_score
    {% else %}
    CASE contrast{% for a in arms[1:] %} WHEN {{ a }} THEN p_{{ a }} / (p_{{ a }} + p_0){% endfor %} END AS pair_score
    {% endif %}
FROM {{ rows }}
{% if arms | length == 2 %}
CROSS JOIN (SELECT contrast, treated FROM contrasts)
{% else %}
JOIN (SELECT contrast, treated FROM contrasts) ON arm IN (0, contrast)
{% endif %}
WHERE scored
{% endmacro %}

{% macro score_bin() %}CAST(least(floor(pair_score * $bins), $bins - 1) AS INTEGER) + 1{% endmacro %}
