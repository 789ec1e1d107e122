"""Reads a Word document as HTML, with each note at the place that refers to it.

Content controls, fields and tracked insertions are read too. A footnote or an endnote is written as `[Note: ...]`.
"""

import io
import zipfile
from pathlib import Path

import mammoth
from bs4 import BeautifulSoup
from lxml import etree

from cogloom.tools.html import parse_html
from cogloom.util.files import read_archive

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_OFF = ("0", "false", "off")
_TEXT_PARTS = ("word/document", "word/footnotes", "word/endnotes")


def read_as_html(path: Path) -> BeautifulSoup:
    converted = mammoth.convert_to_html(
        _simplify_document(read_archive(path)),
        style_map="p[style-name='Title'] => h2:fresh",
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),  # Only its description.
    )
    page = parse_html(converted.value)
    _move_notes(page)
    for numbered in page.find_all("ol"):
        numbered.name = "ul"  # mammoth counts from 1 after each break, so a clause would get a wrong number.
    return page


def _move_notes(page: BeautifulSoup) -> None:
    """Puts each footnote and endnote where it is referred to, so that a passage has both a claim and its exception."""
    notes = {f"#{note['id']}": note.extract() for note in page.select("li[id]")}
    for reference in page.select("sup > a[href]"):
        if note := notes.get(str(reference["href"])):
            text = " ".join(part.get_text() for part in note.children).strip(" \u2191")
            reference.replace_with(f" [Note: {text}]")


def _simplify_document(archive: io.BytesIO) -> io.BytesIO:
    """Returns a copy of a document without the markup that makes mammoth drop text or shift cells."""
    copy = io.BytesIO()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, _simplify_part(data) if name.startswith(_TEXT_PARTS) else data)
    return copy


def _simplify_part(xml: bytes) -> bytes:
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    etree.strip_tags(root, f"{_W}fldSimple", f"{_W}dir", f"{_W}bdo", f"{_W}bookmarkStart")
    _simplify_switches(root)
    _simplify_runs(root)
    for skipped in root.findall(f".//{_W}trPr/{_W}gridBefore"):  # A row that begins in a later column.
        filler = etree.Element(f"{_W}tc")
        span = etree.SubElement(etree.SubElement(filler, f"{_W}tcPr"), f"{_W}gridSpan")
        span.set(f"{_W}val", skipped.get(f"{_W}val"))
        if skipped.get(f"{_W}val") != "0":
            skipped.getparent().addnext(filler)
    return bytes(etree.tostring(root))


def _simplify_switches(root: etree._Element) -> None:
    """Applies the properties that mammoth misreads: it takes any header mark to be on, and shows hidden text."""
    for switch in list(root.iter(f"{_W}tblHeader", f"{_W}vanish", f"{_W}dstrike")):
        properties = switch.getparent()
        owner = properties.getparent()
        if switch.get(f"{_W}val") in _OFF:
            properties.remove(switch)
        elif switch.tag == f"{_W}dstrike":
            etree.strip_elements(properties, f"{_W}strike")
            switch.tag = f"{_W}strike"
        elif switch.tag == f"{_W}vanish" and owner.tag == f"{_W}r":
            etree.strip_elements(owner, f"{_W}t")


def _simplify_runs(root: etree._Element) -> None:
    """Rewrites what mammoth drops from a run: some breaks, text that has a reading over it, and a form's choice."""
    for gap in root.iter(f"{_W}cr", f"{_W}ptab", f"{_W}br"):
        if gap.tag != f"{_W}br" or gap.get(f"{_W}type") in ("page", "column"):
            gap.tag = f"{_W}tab"
    etree.strip_elements(root, f"{_W}rt", f"{_W}rubyPr")
    etree.strip_tags(root, f"{_W}ruby", f"{_W}rubyBase")
    for choices in root.findall(f".//{_W}fldChar/{_W}ffData/{_W}ddList"):
        entries = [entry.get(f"{_W}val") for entry in choices.findall(f"{_W}listEntry")]
        chosen = [*choices.findall(f"{_W}result"), *choices.findall(f"{_W}default")]
        at = int(chosen[0].get(f"{_W}val")) if chosen else 0
        text = etree.Element(f"{_W}t")
        text.text = entries[at] if at < len(entries) else ""
        choices.getparent().getparent().addprevious(text)
