-- depends_on: {{ ref('campaign_fit') }}
select * from ipw_effects('{{ ref("campaign") }}')
