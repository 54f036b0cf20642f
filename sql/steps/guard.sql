-- One row, true, or an error. Later steps filter on it, because an unused column would be pruned.
{% macro differs(suffix) %}
--if hashes_agree
now.hashed{{ suffix }} IS DISTINCT FROM fitted.hashed{{ suffix }}
--else
NOT coalesce(abs(now.checksum{{ suffix }} - fitted.checksum{{ suffix }}) <= 1e-11 * fitted.checksum{{ suffix }}, false)
--end
{% endmacro %}
--if at_fit
SELECT true AS ok
--else
SELECT CASE
    WHEN now.n_rows <> fitted.n_rows THEN error(concat({{ fit_label }}, ' is stale: it has ', fitted.n_rows,
        ' rows, and the table now has ', now.n_rows, '. Run duckipw.fit again to refit.'))
    WHEN {{ differs("") }} THEN error(concat({{ fit_label }},
        ' is stale: the treatment, a covariate, the scores{{ ", which outcomes are missing" if censoring else "" }} or another fitted column changed. Run duckipw.fit again to refit.'))
    {% for outcome in modelled %}
--if aipw
    WHEN lower({{ outcome.name }}) IN ($outcome_names) AND {{ differs("_" ~ loop.index0) }}
        THEN error(concat('The outcome model of ', {{ outcome.name }},
        ' is stale: the outcome changed. Run duckipw.fit again to refit, or pass estimator := ''ipw''.'))
--end
    {% endfor %}
--if segmented
    WHEN (SELECT count(*) FROM (SELECT DISTINCT segment FROM units LIMIT {{ limits.MAX_SEGMENTS + 1 }})) > {{ limits.MAX_SEGMENTS }}
        THEN error('segment has more values than the limit of {{ limits.MAX_SEGMENTS }} segments. Use a coarser column.')
--end
    ELSE true
END AS ok
FROM fingerprints AS now
CROSS JOIN (
    SELECT sum(n_rows) AS n_rows
        {% for suffix in print_suffixes %}
        , sum(hashed{{ suffix }}) AS hashed{{ suffix }}, sum(checksum{{ suffix }}) AS checksum{{ suffix }}
        {% endfor %}
    FROM {{ stored.fingerprints }}
) AS fitted
--end
