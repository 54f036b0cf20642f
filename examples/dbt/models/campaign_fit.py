import duckipw


def model(dbt, session):
    """Fit the campaign model's table in place. This model's own table holds the fit's diagnostics."""
    # dbt.ref gives SELECT * FROM <table>, and duckipw needs the table's name.
    campaign = dbt.ref("campaign").sql_query().split(maxsplit=3)[-1]
    fit = duckipw.fit(
        session.cursor(),  # session itself is dbt's wrapper, not a DuckDB connection
        campaign,
        treatment="emailed",
        covariates=["age", "tenure_months", "ln(1 + prior_spend)", "member", "region"],
        outcome=["revenue", "purchased"],
        key="customer_id",
        write_scores=False,  # dbt owns the table, so its columns stay as they are
    )
    return session.sql(fit.call("diagnostics"))
