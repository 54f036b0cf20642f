"""Run a page's snippets in order, in an empty folder, as a reader would type them."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

DOCS = Path(__file__).parent
NAMES = "tutorial recipes sources before-and-after survival quantiles doses sequences transport cohorts decisions trust"
PAGES = [DOCS.parent / "README.md", *(DOCS / f"{name}.md" for name in NAMES.split())]
# A block of text that follows a snippet is its output.
SNIPPET = re.compile(r"^```(python|sql|sh|toml)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)
INSTALLS = "python3 -m venv"  # .ci/installs runs that snippet


def run(language, source, names):
    """What it prints. SQL runs on the page's connection `con`, and a TOML file names itself in its first line."""
    if language == "sh":
        return subprocess.run(["bash", "-ec", source], stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if language == "python":
            exec(source, names)
        elif language == "toml":
            Path(source.split()[1]).write_text(source, encoding="utf-8")
        else:
            con = names["con"] if "con" in names else names["fit"].connection()
            for statement in con.extract_statements(source):
                con.execute(statement).fetchall()
    return printed.getvalue()


def with_output(page):
    """The page, with the output that its snippets give now."""
    names, text = {}, page.read_text(encoding="utf-8")

    def ran(found):
        language, source, shown = found.groups()
        output = "" if INSTALLS in source else run(language, source, names)
        output = "".join(f"{line.rstrip()}\n" for line in output.splitlines())
        return f"```{language}\n{source}```\n" + f"\n```text\n{output}```\n" * bool(shown)

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, PATH=path, COLUMNS="100", NO_COLOR="1"),
    ):
        return SNIPPET.sub(ran, text)
