-- Fails when treated rows have no counterparts, or a few rows carry an arm. Balance has its own test.
select metric, value, threshold, status
from {{ ref('campaign_fit') }}
where status not in ('ok', 'imbalanced')
