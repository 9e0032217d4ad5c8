"""Reads the manual: each page's code blocks, inline code, links and headings."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for path in ROOT.glob(pattern)
)


class Step(NamedTuple):
    command: str
    output: str = ""
    """What a `console` block shows after the command."""


class Block(NamedTuple):
    page: str
    line: int
    headings: tuple[str, ...]
    """Those that it is under, outermost first."""
    language: str
    text: str

    def __repr__(self):
        return f"{self.page}:{self.line} ({self.text.splitlines()[0]})"

    @property
    def steps(self):
        """The commands of a shell block. A script is one step, and so is a command whose later lines are indented."""
        if self.language == "console":
            return [Step(*part.partition("\n")[::2]) for part in re.split(r"(?m)^\$ ", self.text)[1:]]
        if self.language != "sh":
            return []
        if self.text.startswith("#!"):
            return [Step(self.text)]
        return [Step(part) for part in re.split(r"\n+(?!\s|(?:esac|fi|done)\b)", self.text.strip()) if part[0] != "#"]


class Page(NamedTuple):
    blocks: list[Block]
    spans: list[str]
    links: list[str]
    anchors: set[str]


@cache
def read_page(name):
    page, headings = Page([], [], [], set()), []
    tokens = MarkdownIt("commonmark").enable("table").parse((ROOT / name).read_text())
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "heading_open":
            headings[int(token.tag[1]) - 1 :] = [following.content]
            page.anchors.add(re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-"))
        elif token.type in ("fence", "code_block"):
            page.blocks.append(Block(name, token.map[0] + 1, tuple(headings), token.info, token.content))
        for child in token.children or ():
            if child.type == "code_inline":
                page.spans.append(child.content)
            elif child.type in ("link_open", "image"):
                page.links.append(child.attrs.get("href") or child.attrs["src"])
    return page


def blocks_under(name, heading=None):
    return [block for block in read_page(name).blocks if heading is None or heading in block.headings]
