"""`search_documents` reads the kinds of file that people keep, and names those that it does not."""

from datetime import date
from pathlib import Path

import docx
import openpyxl
import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from support.agents import events_of, one_node
from support.shell import write

ROWS = [["Part", "Price", "Stock"], *([f"P-{at:03}", at, None if at == 55 else 200 + at] for at in range(80))]
TEXTS = [[str(cell) if cell is not None else "" for cell in row] for row in ROWS]


@pytest.fixture(autouse=True)
def _words_embed(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    Path("docs").mkdir()


def search(query):
    tools = {"search": {"use": "search_documents", "with": {"path": "docs", "k": 1}}}
    return one_node("call", {"tool": "search", "arguments": {"query": query}}, tools=tools, output="result").run()


def as_markdown():
    head, *body = (f"| {' | '.join(row)} |" for row in TEXTS)
    write("docs/a.md", "\n".join(["# Parts", head, "|---|--:|:-:|", *body]))


def as_csv():
    Path("docs/a.CSV").write_bytes("\r\n".join(["Stückliste;;", *map(";".join, TEXTS)]).encode("cp1252"))


def as_html():
    rows = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in TEXTS)
    write("docs/a.html", f"<script>const P = '055'</script><h1>Parts</h1><table>{rows}</table>")


def as_workbook():
    book = openpyxl.Workbook()
    for row in [["Parts in stock"], [], *ROWS]:
        book.active.append(row)
    book.save("docs/a.xlsx")


def as_word():
    document = docx.Document()
    for cells, row in zip(document.add_table(len(TEXTS), 3).rows, TEXTS, strict=True):
        for cell, text in zip(cells.cells, row, strict=True):
            cell.text = text
    document.save("docs/a.docx")


def as_pdf():
    """On two pages, of which the second has no header."""

    def named(**entries):
        return DictionaryObject(
            {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
        )

    writer = PdfWriter()
    for rows in (TEXTS[:41], TEXTS[41:]):
        page, content = writer.add_blank_page(600, 800), ContentStream(None, writer)
        page[NameObject("/Resources")] = named(Font=named(F=named(Type="/Font", Subtype="/Type1", BaseFont="/Courier")))
        cells = ((50 + 120 * x, 780 - 14 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row))
        content.set_data(" ".join(f"BT /F 10 Tf {x} {y} Td ({cell}) Tj ET" for x, y, cell in cells if cell).encode())
        page.replace_contents(content)
    writer.write("docs/a.pdf")


@pytest.mark.parametrize("save", [as_markdown, as_csv, as_html, as_workbook, as_word, as_pdf])
def test_every_row_of_a_table_keeps_its_column_names(save):
    save()

    (passage,) = search("055").output

    assert "Part: P-055; Price: 55; Stock: (blank)" in passage["text"]


def test_headings_dates_shares_and_source_code_are_read():
    document, book = docx.Document(), openpyxl.Workbook()
    document.add_heading("Leave")
    document.add_paragraph("Staff get 30 days.")
    document.save("docs/leave.docx")
    for row in (["Tax", "Since"], [0.21, date(2026, 1, 2)]):
        book.active.append(row)
    book.active["A2"].number_format = "0%"
    book.save("docs/rates.xlsx")
    write("docs/app.py", "# How often to try\nRETRIES = 7")

    assert [search(query).output[0]["text"] for query in ("staff", "tax", "retries")] == [
        "Leave: Staff get 30 days.",
        "Sheet: Tax: 21%; Since: 2026-01-02",
        "# How often to try\nRETRIES = 7",
    ]


def test_whatever_is_skipped_is_named_in_every_run():
    for name in ("a.txt", "slides.pptx", "broken.docx", ".hidden", "~$lock.docx"):
        write(f"docs/{name}", "Some words.")

    for _ in range(2):
        unknown, broken = (note.text for note in events_of(search("words"), "noted"))
        assert unknown.endswith(": slides.pptx.")
        assert "broken.docx is damaged" in broken


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("Details,Values,\nitem,price,city\nLamp,12,Ghent", "item: Lamp; price: 12; city: Ghent"),
        ("item,price,\nLamp,12,sold out\nDesk,80,", "item: Lamp; price: 12; sold out"),
        (",city\nLamp,Ghent\nDesk,5th Avenue", "Lamp; city: Ghent"),
        (",Stock\n,item,price\n,Lamp,12", "item: Lamp; price: 12"),
    ],
)
def test_a_header_is_told_from_titles_and_merged_cells_even_with_an_unnamed_column(table, row):
    write("docs/stock.csv", table)

    assert row in search("lamp").output[0]["text"]
