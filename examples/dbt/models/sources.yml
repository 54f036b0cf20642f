sources:
  - name: raw
    schema: main
    tables:
      - name: campaign_table
        description: Made by `duckipw demo --database warehouse.duckdb`.
