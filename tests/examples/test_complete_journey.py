import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_it_leads_from_raw_transactions_to_no_clear_effect(capsys, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "complete_journey.py"
    runpy.run_path(str(example))["main"]([str(tmp_path / "report.html")])
    printed = capsys.readouterr().out
    chosen = re.search(r"The fit to trust is (auto|boosting)", printed)[1]
    lines = printed.split("Campaign 18: the plain difference is +254\n")[1].split("\n\n")[0].splitlines()
    results = {line.split()[0]: line for line in lines}
    assert not results["logit"].endswith("ok") and not results["entropy"].endswith("ok")
    estimate, low, high = map(int, re.findall(r"[+-]\d+", results[chosen]))
    assert low < 0 < high and abs(estimate) < 30
    assert "hold out a random share" in printed
    page = (tmp_path / "report.html").read_text()
    assert "These data cannot tell whether it paid." in page and 'id="placebo"' in page and 'id="fits"' in page
