-- ipw_balance of a sequence. Reads balance, in which the segment is the period. Gives period_balance.
{% filter step("period_balance") %}
SELECT balance.*, moment AS "time" FROM balance JOIN {{ stored("periods") }} ON period = segment + {{ skipped }}
{% endfilter %}
