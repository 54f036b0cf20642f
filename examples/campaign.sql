-- A campaign analysed in plain SQL. Make the database, then run this file in any DuckDB client:
--
--     duckipw demo --database campaign.duckdb
--     duckdb -readonly campaign.duckdb < examples/campaign.sql

-- What has been fitted?
SELECT table_name, treatment, covariates, outcomes, n_rows FROM ipw_fits();

-- Do the weights make the arms alike? Look here before looking at any effect.
SELECT covariate, level, smd_before, smd_after, balanced FROM ipw_balance('campaign_table');

-- What did the email do for those who got it? The naive difference also counts who they were.
SELECT outcome, naive_difference, estimate, ci_low, ci_high, total, status FROM ipw_att('campaign_table');

-- What would it do for the others, and for everyone?
SELECT estimand, estimate, ci_low, ci_high, status FROM ipw_effects('campaign_table', outcome := 'revenue');

-- Where did it work?
SELECT region, estimate, ci_low, ci_high, p_adjusted, status
FROM ipw_att('campaign_table', outcome := 'purchased', segment := 'region');

SELECT statistic, p_value FROM ipw_heterogeneity('campaign_table', outcome := 'purchased', segment := 'region');

-- Did it change what an order is worth?
SELECT estimate, ci_low, ci_high FROM ipw_att('campaign_table', outcome := 'revenue', per := 'orders');

-- At 2.50 for each customer emailed, did it pay? Results are ordinary rows.
SELECT total - 2.5 * n_treated AS net_revenue, total_ci_low - 2.5 * n_treated AS at_least
FROM ipw_att('campaign_table', outcome := 'revenue');

-- The bootstrap's percentile interval.
SELECT quantile_cont(estimate, [0.025, 0.975]) AS percentiles FROM ipw_bootstrap('campaign_table', outcome := 'revenue');

-- How strong would a confounder that nobody measured have to be?
SELECT gamma, bound_low, bound_high, gamma_to_vanish, e_value FROM ipw_sensitivity('campaign_table', outcome := 'purchased');

-- The weights, for any other analysis.
SELECT emailed, sum(ipw_weight * (revenue > 100)::INTEGER) / sum(ipw_weight) AS share_over_100
FROM ipw_weights('campaign_table')
GROUP BY emailed
ORDER BY emailed;
