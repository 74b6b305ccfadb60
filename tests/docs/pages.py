"""Reads README.md and docs/*.md: their samples, their prose and their anchors."""

from __future__ import annotations

import os
import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net")).resolve()

# A fenced block, or an indented one after an empty line, with the comments just above it.
BLOCK = re.compile(
    r"(?P<marks>(?:^ *<!--.*-->\n+)*)"
    r"(?:^ *```(?P<language>.*)\n(?P<fenced>(?:.*\n)*?) *```$"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n)+))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Sample:
    page: str
    line: int
    language: str
    code: str
    # From the comments <!-- needs: WHAT --> and <!-- file: NAME --> above it.
    needs: str | None
    file: str | None


def marked(key: str, text: str) -> list[str]:
    """The words of the comments <!-- key: ... --> in `text`."""
    return " ".join(re.findall(rf"<!-- {key}: (.*?) -->", text)).split()


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.text = path.read_text()
        self.prose = BLOCK.sub("", self.text)
        self.samples = [self._sample(block) for block in BLOCK.finditer(self.text)]
        # Each as the path of a source file, and code that is quoted from it.
        self.excerpts = [
            (source, block["fenced"])
            for block in BLOCK.finditer(self.text)
            for source in marked("from", block["marks"])
        ]

    def _sample(self, block: re.Match[str]) -> Sample:
        kind = "indented" if block["indented"] else "fenced"
        code = textwrap.dedent(block[kind])
        language = "sh" if kind == "indented" else block["language"]
        if not language:
            language = "protobuf" if re.search(r"^(op|network) \{", code, re.MULTILINE) else "text"
        line = self.text.count("\n", 0, block.start(kind)) + 1
        if marked("from", block["marks"]):
            language = "excerpt"
        needs, file = (" ".join(marked(key, block["marks"])) or None for key in ("needs", "file"))
        return Sample(str(self.path), line, language, code, needs, file)

    def anchors(self) -> set[str]:
        """As GitHub makes them from the headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        titles = [re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings]
        counts = Counter(re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles)
        return {f"{name}-{i}" if i else name for name, n in counts.items() for i in range(n)}


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
