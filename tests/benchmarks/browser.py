"""Opens a profile's page in Chromium, which can resolve no name."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

LAPTOP, PHONE = 1280, 360
INSPECT = Path(__file__).with_name("inspect_page.js").read_text()

# A busy machine would measure no limits, so the page is given some.
LEVELS = {"L1": 4e11, "L2": 3.4e11, "L3": 1.8e11, "DRAM": 5e10}
LIMITS = {
    "device": "cpu",
    "flops_per_second": 2e11,
    "levels": [{"name": name, "bytes_per_second": rate} for name, rate in LEVELS.items()],
}


def dumped(folder, markup):
    """The text that the scripts in `markup` leave in its <output>."""
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    page = folder / "tested.html"
    page.write_text(f'<!DOCTYPE html><meta charset="utf-8"><output></output>{markup}')
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={folder / 'chromium'}", "--enable-logging=stderr", "--dump-dom"]
    result = subprocess.run(
        ["chromium", *flags, page.as_uri()], capture_output=True, text=True, check=True, timeout=300
    )
    errors = [line for line in result.stderr.splitlines() if "CONSOLE" in line]
    assert not errors, errors  # Nothing failed, and nothing was refused.
    return html.unescape(re.search("<output>(.*?)</output>", result.stdout, re.S)[1])


def inspected(folder, selectors, then="", **fields):
    """For each selector, the texts of its elements in p.html, after the script `then`.

    The page's profile gets `fields` first. It must look right on a laptop and on a phone, both
    before and after that script.
    """
    changes = json.dumps(fields).replace("<", r"\u003c")
    patch = f"""{{
        const data = document.getElementById("profile");
        data.textContent = JSON.stringify({{...JSON.parse(data.textContent), ...{changes}}});
    }}"""
    page = (folder / "p.html").read_text().replace("<script>", f"<script>{patch}</script><script>")
    page += f"<script>{INSPECT}; inspect({json.dumps(selectors)}, () => {{ {then} }})</script>"
    # Chromium's window cannot be as narrow as a phone, but a frame can.
    frames = "".join(
        f'<iframe width="{width}" height="800" srcdoc="{html.escape(page)}"></iframe>'
        for width in (LAPTOP, PHONE)
    )
    reports = [json.loads(line) for line in dumped(folder, frames).split("\n") if line]
    faults = {report["width"]: report["faults"] for report in reports}
    assert faults == {LAPTOP: [], PHONE: []}, str(faults)
    # Only what both show counts: a narrow plot may have no room for a label.
    narrow, wide = sorted(reports, key=lambda report: report["width"])
    return [[text for text in wide["texts"][s] if text in narrow["texts"][s]] for s in selectors]
