"""A report, read back as a browser would."""

import os
import subprocess
from collections import Counter
from html.parser import HTMLParser


class Page(HTMLParser):
    """The text under each id, and each section's table rows."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.open = html, Counter(), [], []
        self.texts, self.rows = {}, {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes
        if tag not in ("meta", "br"):
            self.open.append((tag, dict(attributes).get("id")))
        if tag == "tr":
            self.row = []
            self.rows.setdefault(next((name for _, name in self.open if name), None), []).append(self.row)
        if tag in ("td", "th"):
            self.row.append("")

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, data):
        for name in {"all", *(name or tag for tag, name in self.open)}:
            self.texts[name] = self.texts.get(name, "") + data
        if {"td", "th"} & {tag for tag, _ in self.open}:
            self.row[-1] += data

    def table(self, section):
        headings, *rows = self.rows[section]
        return [dict(zip(headings, row, strict=True)) for row in rows if len(row) == len(headings)]


def value(text):
    return float(text.replace("−", "-").replace(",", ""))


def chromium(page, *options):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *flags.split(), *options, f"--user-data-dir={page.with_name('profile')}", page.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
