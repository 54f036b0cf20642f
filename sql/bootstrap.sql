-- ipw_bootstrap. A replicate that empties an arm has a NULL estimate.
{% from "parts.sql" import cell_columns, join_groups, from_scale %}
SELECT {{ cell_columns() }}
    replicate, {{ from_scale("drawn") }} AS estimate, estimand, outcome, treated, control
FROM draws
{{ join_groups() }}
ORDER BY cell_group, cell_segment, question_id, contrast, replicate
