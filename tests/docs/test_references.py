"""What the pages refer to exists: other pages, anchors, paths and the Python package's names.

A path that the reader is to create is listed in the page as <!-- new paths: PATH ... -->.
"""

import importlib
import re
import subprocess

import pytest
from pages import PAGES, PROGRAM, ROOT, Page, marked

FOLDERS = "base|benchmarks|cmake|compiler|docs|examples|kernels|operators|proto|python|runtime"
FOLDERS += "|scripts|tests|workspace"
PATH = re.compile(rf"(?<![\w/.-])(?:doppio/)?((?:{FOLDERS})/(?:[\w./*-]|<\w+>|\{{[\w,./]+\}})*)")


def links(page):
    prose = re.sub(r"`.*?`", "", page.prose)
    return [link for link in re.findall(r"\]\((.*?)\)", prose) if "://" not in link]


@pytest.mark.parametrize("page", [*PAGES, Page(ROOT / "CHANGELOG.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.path.parent / (file or page.name)
        return target.exists() and (not anchor or anchor in Page(target).anchors())

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {f"docs/{page.name}" for page in others} - set(links(readme)) == set()


def exists(path):
    """`path` may have <placeholders>, stars and {alternatives}."""
    if choice := re.search(r"\{(.*?)\}", path):
        return all(exists(path.replace(choice[0], part, 1)) for part in choice[1].split(","))
    return any(ROOT.glob(re.sub(r"<\w+>", "*", path)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_exist(page):
    code = [*re.findall(r"`(.*?)`", page.prose), *(sample.code for sample in page.samples)]
    paths = {path.rstrip("./") for path in PATH.findall("\n".join(code))}
    paths -= {path.rstrip("/") for path in marked("new paths", page.text)}
    assert sorted(path for path in paths if not exists(path)) == []


def test_excerpts_are_in_their_files():
    excerpts = [excerpt for page in PAGES for excerpt in page.excerpts]
    assert excerpts
    for source, code in excerpts:
        assert "".join(code.split()) in "".join((ROOT / source).read_text().split()), source


@pytest.mark.parametrize("page", ["python.md", "training.md"])
def test_the_tables_of_modules_list_all_public_names_and_no_others(page):
    table = re.search(r"\| Module \| Names \|\n.*\n((\|.*\n)+)", (ROOT / "docs" / page).read_text())
    for row in table[1].splitlines():
        module, *names = re.findall(r"`([\w.]+)`", row)
        assert sorted(names) == sorted(importlib.import_module(module).__all__), module


def test_the_operator_reference_is_current():
    """It has each operator's devices, so a CUDA kernel cannot be lost unnoticed."""
    generated = subprocess.check_output([ROOT / "scripts/operator-reference", PROGRAM], text=True)
    assert "## Conv\n" in generated
    stored = (ROOT / "docs/operators.md").read_text()
    assert generated == stored, "run scripts/operator-reference > docs/operators.md"
