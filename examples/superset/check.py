"""Open the dashboard that start.py is serving in headless Chromium, compare its numbers, and save a screenshot.

Needs `pip install playwright` and chromium on the path. It publishes one more run while the dashboard is open.
"""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

import duckdb
from playwright.sync_api import Page, expect, sync_playwright

import duckipw

CHARTS = 6


def load(page: Page, url: str) -> list[list[dict[str, Any]]]:
    """Wait until every chart is drawn, and return each one's rows."""
    responses = []
    page.on("response", lambda response: "/api/v1/chart/data" in response.url and responses.append(response))
    page.goto(f"{url}/superset/dashboard/duckipw/?force=true")
    expect(page.locator(".slice_container")).to_have_count(CHARTS)
    expect(page.locator(".slice_container canvas")).to_have_count(2)
    expect(page.locator(".slice_container table tbody")).to_have_count(3)
    page.wait_for_timeout(2000)  # the bars grow into place
    if failed := [response.text() for response in responses if not response.ok]:
        sys.exit(f"A chart failed: {failed[0]}")
    return [response.json()["result"][0]["data"] for response in responses]


def compare(page: Page, charts: list[list[dict[str, Any]]], warehouse: Path) -> None:
    with duckdb.connect(warehouse, read_only=True) as con:
        fit = duckipw.load(con, "campaign_table")
        (overall,), regions = fit.rows("att", outcome="revenue"), fit.rows("att", outcome="revenue", segment="region")
    expect(page.locator(".header-line")).to_have_text(f"{overall['estimate']:,.2f}")
    shown = {row["region"]: row["Estimate"] for rows in charts for row in rows if "region" in row}
    if not (all(charts) and all(math.isclose(shown[row["region"]], row["estimate"]) for row in regions)):
        sys.exit(f"A chart is empty, or the live one differs from the macro: {charts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--state", type=Path, default=Path(__file__).parent / "state", help="as given to start.py")
    parser.add_argument("--chromium", default=shutil.which("chromium") or shutil.which("google-chrome"))
    args = parser.parse_args()
    if not args.chromium:
        sys.exit("Chromium is not on the path. Install it, or pass --chromium.")
    if not (args.state / "login.json").exists():
        sys.exit("Superset is not running. Run start.py first, and leave it running.")
    login, warehouse = json.loads((args.state / "login.json").read_text()), args.state / "warehouse.duckdb"
    expect.set_options(timeout=180_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=args.chromium)
        context = browser.new_context(viewport={"width": 1300, "height": 1030})
        context.set_default_timeout(180_000)
        context.route(lambda url: not url.startswith(login["url"] + "/"), lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{login['url']}/login/")
        page.fill("#username", login["username"])
        page.fill("#password", login["password"])
        page.press("#password", "Enter")
        page.wait_for_url("**/welcome/**", wait_until="commit")
        compare(page, load(page, login["url"]), warehouse)
        page.screenshot(path=args.state / "dashboard.png")

        run = duckipw.publish(warehouse, args.state / "published.duckdb", note="check.py")
        charts = load(context.new_page(), login["url"])
        if not any(row.get("run") == run.run_id for rows in charts for row in rows):
            sys.exit(f"The dashboard does not show run {run.run_id}, which was published while it was open.")
    print(f"All {CHARTS} charts are drawn, the numbers agree, and a new run shows. See {args.state / 'dashboard.png'}.")


if __name__ == "__main__":
    main()
