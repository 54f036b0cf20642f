-- ipw_balance of a sequence. Reads balance, in which the segment is the period. Gives period_balance.
-- It is that of all units, whichever outcomes they lack.
{% filter step("period_balance") %}
SELECT balance.* REPLACE (CAST(NULL AS VARCHAR) AS outcome), moment AS "time" FROM balance JOIN {{ stored("periods") }} ON period = segment + {{ skipped }}
{% endfilter %}
