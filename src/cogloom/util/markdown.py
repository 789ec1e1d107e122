"""Finds the headings, tables and fences of a Markdown text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cogloom.util.tables import Cell, Row

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_FRONT_MATTER = re.compile(r"\A---\n\w[\w-]*:.*?\n---$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"\s*(```|~~~)")


def parse_blocks(text: str) -> Iterator[SyntaxTreeNode]:
    """Yields a text's blocks in order, nested ones too, but not its front matter. Each one's `map` has its lines."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    body = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
    return (node for node in SyntaxTreeNode(parser.parse(body)).walk(include_self=False) if node.map)


def lines_of(block: SyntaxTreeNode) -> range:
    """Returns the positions of a block's lines, from 0."""
    assert block.map
    return range(*block.map)


def read_table(table: SyntaxTreeNode, lines: list[str]) -> Iterator[tuple[int, Row]]:
    """Yields each row of a table with its line's number. A row with too many cells is one cell, as it was written."""
    for row in (node for node in table.walk() if node.type == "tr"):
        at = lines_of(row).start
        cells = [Cell(cell.children[0].content, is_header=cell.type == "th") for cell in row.children]
        written = lines[at].strip("> \t")
        if written.replace("\\|", "").strip("| ").count("|") >= len(cells):
            cells = [Cell(written)]
        yield at + 1, cells


def remove_fence(text: str) -> str:
    """Returns what a fence holds, on the same lines, if the text is nothing but that fence. Else returns the text."""
    if not _FENCE.match(text):
        return text
    blocks = list(parse_blocks(text))
    if [block.type for block in blocks] != ["fence"]:
        return text
    return "\n" * (lines_of(blocks[0]).start + 1) + blocks[0].content
