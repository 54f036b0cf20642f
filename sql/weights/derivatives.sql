-- How an estimate depends on the nuisance models (Lunceford and Davidian 2004, section 3.2).
-- Reads influence. Gives derivatives, once for each block of coefficients:
--   slope      times the terms and summed, the gradient g of the estimate: phi x the derivative of ln w
--   residual   times the terms, the row's estimating equation s, such as x (z - e) for the logit; phi_s is phi times it
--   slot       the block's place in this query; block is its number in the stored covariance
{% from "parts.sql" import constant, crossed, pick %}
{% from "weights/tilting.sql" import log_slope_of_h %}
{% set slots = range(blocks | length) | list %}
{% set ids = populations | map(attribute="id") | list %}

-- ln w = ln h - ln p_own. A capped weight does not move, and the population moves only where it is a weighting by h.
{% macro through_the_score(d) %}
{% call(population, _) pick("population", populations, ids) %}
{% set of_h = log_slope_of_h(population, d) | trim %}
phi_weight * ({{ of_h }} - ({% call(own, _) pick("arm", d) %}{{ own }}{% endcall %})){{ " * (1 - is_capped)" if capped }}
{%- if population.estimand in ["ATO", "ATM"] %} + (phi - phi_weight) * ({{ of_h }}){% endif %}
{% endcall %}
{% endmacro %}

{% filter rows("derivatives") %}
SELECT *, {{ constant("slot", slots) }}{% call(block, _) pick("slot", blocks) %}{{ block.id }}{% endcall %} AS block,
    {%+ call(block, _) pick("slot", blocks) %}{{ through_the_score(block.log_slopes) if block.log_slopes else block.slope }}{% endcall %} AS slope,
    sampling_weight * ({% call(block, _) pick("slot", blocks) %}{{ block.residual }}{% endcall %}) AS residual, phi * residual{{ per_copy }} AS phi_s
FROM influence{{ crossed("slot", slots) }}
{% endfilter %}
