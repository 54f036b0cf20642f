-- Fails with the covariates that weighting leaves unequal.
-- depends_on: {{ ref('campaign_fit') }}
select covariate, level, smd_before, smd_after, variance_ratio_after
from ipw_balance('{{ ref("campaign") }}')
where not balanced
