-- depends_on: {{ ref('campaign_fit') }}
select * from ipw_att('{{ ref("campaign") }}', outcome := 'revenue', segment := 'region')
