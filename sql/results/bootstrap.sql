-- ipw_bootstrap. Reads draws. Gives drawn_effects.
{% from "inference/scales.sql" import from_scale %}
{% filter step("drawn_effects") %}
SELECT *, {{ from_scale("drawn") }} AS estimate FROM draws
{% endfilter %}
