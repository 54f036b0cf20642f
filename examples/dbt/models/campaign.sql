-- One row for each customer. dbt rebuilds this table without ipw_score, and campaign_fit adds it again.
select customer_id, emailed, age, tenure_months, prior_spend, member, region, revenue, purchased
from {{ source('raw', 'campaign_table') }}
