name: campaign_effects
profile: campaign_effects

flags:
  send_anonymous_usage_stats: false

models:
  campaign_effects:
    # A view over a macro would scan the campaign on every read.
    +materialized: table
