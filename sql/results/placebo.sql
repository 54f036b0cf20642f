-- ipw_placebo: the effect on an outcome that the treatment cannot have changed (Lipsitch and others 2010).
-- Reads effects. Gives placebos.
{% filter step("placebos") %}
SELECT * REPLACE (
    CASE WHEN NOT passed THEN list_prepend('failed_placebo', reasons) ELSE reasons END AS reasons,
    CASE WHEN NOT passed THEN '{{ status_of("failed_placebo") }}' ELSE status END AS status,
    CASE WHEN NOT passed THEN {{ sentence("failed_placebo") }} ELSE message END AS message
)
FROM (SELECT *, p_adjusted >= 1 - level AS passed FROM effects)
{% endfilter %}
