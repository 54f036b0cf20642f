models:
  - name: campaign_effects
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [ok]
  - name: campaign_effects_by_region
    columns:
      - name: estimate
        data_tests:
          - not_null
