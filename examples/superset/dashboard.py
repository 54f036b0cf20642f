"""The dashboard, made through Superset's REST API. start.py runs this in Superset's environment."""

import json
import sys
from pathlib import Path
from typing import Any

import requests

LIVE, PUBLISHED = "warehouse", "published"
REVENUE = "estimand = 'ATT' AND outcome = 'revenue'"


def metric(label: str, column: str) -> dict[str, str]:
    """Each query has one row for each bar or number, so there is nothing to aggregate."""
    return {"expressionType": "SQL", "sqlExpression": f"any_value({column})", "label": label}


def number(column: str, caption: str, pattern: str) -> dict[str, Any]:
    return {
        "viz_type": "big_number_total",
        "metric": metric(column, column),
        "subtitle": caption,
        "y_axis_format": pattern,
    }


def bars(axis: str, columns: dict[str, str], **more: Any) -> dict[str, Any]:
    metrics = [metric(label, column) for label, column in columns.items()]
    return {"viz_type": "echarts_timeseries_bar", "x_axis": axis, "metrics": metrics, "y_axis_format": ",.2f", **more}


def table(*columns: str) -> dict[str, Any]:
    return {"viz_type": "table", "query_mode": "raw", "all_columns": columns, "show_cell_bars": False}


# Rows of (title, width out of 12, database, query, chart).
ROWS = [
    [
        (
            "Revenue per emailed customer",
            3,
            PUBLISHED,
            f"SELECT estimate FROM latest_effects WHERE {REVENUE}",
            number("estimate", "added by the email", ",.2f"),
        ),
        (
            "Effects on those emailed",
            9,
            PUBLISHED,
            """SELECT outcome, round(naive_difference, 3) AS naive, round(estimate, 3) AS estimate,
                round(ci_low, 3) AS ci_low, round(ci_high, 3) AS ci_high, status, published_at
            FROM latest_effects WHERE estimand = 'ATT'""",
            table("outcome", "naive", "estimate", "ci_low", "ci_high", "status", "published_at"),
        ),
    ],
    [
        (
            "Revenue effect by region (live macro)",
            6,
            LIVE,
            "SELECT * FROM ipw_att('campaign_table', outcome := 'revenue', segment := 'region')",
            bars("region", {"Naive difference": "naive_difference", "Estimate": "estimate"}, show_value=True),
        ),
        (
            "Balance: standardised mean differences",
            6,
            PUBLISHED,
            """SELECT concat(covariate, ' = ' || level) AS term, smd_before, smd_after
            FROM latest_balance WHERE estimand = 'ATT'""",
            bars("term", {"Before": "smd_before", "After weighting": "smd_after"}, orientation="horizontal"),
        ),
    ],
    [
        (
            "Why the revenue effect moved",
            8,
            PUBLISHED,
            f"""SELECT run_id AS run, note, round(estimate, 2) AS estimate, round(change, 2) AS change, reason
            FROM changes JOIN runs USING (run_id) WHERE {REVENUE} ORDER BY run DESC""",
            table("run", "note", "estimate", "change", "reason"),
        ),
        (
            "Checks",
            4,
            PUBLISHED,
            """SELECT metric, round(value, 3) AS value, status FROM latest_diagnostics
            WHERE estimand = 'ATT' AND (status <> 'ok' OR metric IN ('auc', 'max_abs_smd', 'share_without_overlap'))""",
            table("metric", "value", "status"),
        ),
    ],
]
HEIGHTS = [25, 52, 28]


class Api:
    def __init__(self, url: str, username: str, password: str) -> None:
        self.url, self.session = f"{url}/api/v1", requests.Session()
        token = self.call("POST", "security/login", username=username, password=password, provider="db")
        self.session.headers["Authorization"] = f"Bearer {token['access_token']}"
        self.session.headers["X-CSRFToken"] = self.call("GET", "security/csrf_token/")["result"]

    def call(self, method: str, path: str, **body: Any) -> dict[str, Any]:
        response = self.session.request(method, f"{self.url}/{path}", json=body or None, timeout=600)
        if not response.ok:
            sys.exit(f"{method} {path}: {response.text}")
        return response.json()

    def create(self, kind: str, **body: Any) -> int:
        return self.call("POST", f"{kind}/", **body)["id"]


def build(api: Api, state: Path) -> None:
    read_only = json.dumps({"engine_params": {"connect_args": {"read_only": True}}})
    databases = {
        name: api.create(
            "database", database_name=name, sqlalchemy_uri=f"duckdb:///{state / name}.duckdb", extra=read_only
        )
        for name in (LIVE, PUBLISHED)
    }
    dashboard = api.create("dashboard", dashboard_title="What did the email do?", slug="duckipw", published=True)
    layout: dict[str, Any] = {"DASHBOARD_VERSION_KEY": "v2"}

    def place(kind: str, name: str, parents: list[str], **meta: Any) -> list[str]:
        layout[name] = {"type": kind, "id": name, "children": [], "parents": parents, "meta": meta}
        if parents:
            layout[parents[-1]]["children"].append(name)
        return [*parents, name]

    grid = place("GRID", "GRID_ID", place("ROOT", "ROOT_ID", []))
    for position, (charts, height) in enumerate(zip(ROWS, HEIGHTS, strict=True)):
        row = place("ROW", f"ROW-{position}", grid, background="BACKGROUND_TRANSPARENT")
        for title, width, database, sql, settings in charts:
            dataset = api.create("dataset", database=databases[database], table_name=title, sql=sql)
            chart = api.create(
                "chart",
                slice_name=title,
                viz_type=settings["viz_type"],
                params=json.dumps(settings | {"datasource": f"{dataset}__table"}),
                datasource_id=dataset,
                datasource_type="table",
                dashboards=[dashboard],
            )
            place("CHART", f"CHART-{chart}", row, chartId=chart, sliceName=title, width=width, height=height)
    api.call("PUT", f"dashboard/{dashboard}", position_json=json.dumps(layout))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    build(Api(**json.loads((folder / "login.json").read_text())), folder)
