"""`search_documents` reads the kinds of file that people keep, and names those that it does not."""

import io
from datetime import date
from pathlib import Path

import docx
import openpyxl
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from cogloom.tools.documents import read_chunks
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
    save_pdf(TEXTS[:41], TEXTS[41:])


def save_pdf(*pages):
    def named(**entries):
        return DictionaryObject(
            {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
        )

    writer = PdfWriter()
    for rows in pages:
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
    for row in (["Tax", "Since"], [0.21, date(2026, 1, 2)], [0.195, date(2020, 7, 1)]):
        book.active.append(row)
    book.active["A2"].number_format = "0%"
    book.save("docs/rates.xlsx")
    write("docs/app.py", "# How often to try\nRETRIES = 7")

    assert [search(query).output[0]["text"] for query in ("staff", "tax", "retries")] == [
        "Leave: Staff get 30 days.",
        "Sheet: Tax: 21%; Since: 2026-01-02\n\nTax: 0.195; Since: 2020-07-01",
        "# How often to try\nRETRIES = 7",
    ]


def test_whatever_is_skipped_is_named_in_every_run():
    for name in ("a.txt", "slides.pptx", "broken.docx", ".hidden", "~$lock.docx"):
        write(f"docs/{name}", "Some words.")

    for _ in range(2):
        unknown, broken = (note.text for note in events_of(search("words"), "noted"))
        assert unknown.endswith(": slides.pptx.")
        assert "broken.docx is damaged" in broken


def lines_in(file):
    return [line for chunk in read_chunks(Path(file), "") for line in chunk.text.split("\n") if line]


def workbook_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def lines_in_workbook(book):
    book.save("a.xlsx")
    return [line.removeprefix("Sheet: ") for line in lines_in("a.xlsx")]


def word_table(document, *rows):
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    return table


def word_xml(tag, inside=""):
    return parse_xml(f"<w:{tag} {nsdecls('w')}>{inside}</w:{tag.split()[0]}>")


def put_in_control(element):
    control = word_xml("sdt", "<w:sdtContent/>")
    element.addprevious(control)
    control[0].append(element)


def lines_in_word(document):
    document.save("a.docx")
    return lines_in("a.docx")


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("Stock\nitem,price,city\nLamp,12,Ghent\nDesk,80,Metz", "item: Lamp; price: 12; city: Ghent"),
        ("sep=;\nitem;price;kg\nLamp;12,5;1,5\nDesk;80,5;9,5", "item: Lamp; price: 12,5; kg: 1,5"),
        (",item,price,city\n0,Lamp,12,Ghent\n1,Desk,80,Metz", "0; item: Lamp; price: 12; city: Ghent"),
        ("item,price,city\n\nDesk,80,Metz\n\nLamp,12,Ghent", "item: Lamp; price: 12; city: Ghent"),
        ("# of parts,item\n3,Lamp\n8,Desk", "# of parts: 3; item: Lamp"),
        ("a,b,c\nx,1,2\ny,3,4\n\nitem,kg,cm\nLamp,5,6\nDesk,7,8", "item: Lamp; kg: 5; cm: 6"),
        ("Tenant,Ana\nDeposit,900\nRent,700", "Deposit; 900"),
        ("Tenant,Ana,signed\nNotice,30 days,agreed\nDeposit,900 euros,paid", "Deposit; 900 euros; paid"),
        ("Sofa,Metz,n/a\nDesk,Ghent,80\nLamp,Rome,12", "Lamp; Rome; 12"),
        ("Basic,Email,Free\nPro,Phone,19\nMax,Phone,49", "Pro; Phone; 19"),
        ("Feature,Free,Pro\nSeats,1,10\nBoards,3,50", "Feature: Seats; Free: 1; Pro: 10"),
        ("Desk,80,Metz\nLamp,,Ghent\nSofa,300,Rome", "Lamp; (blank); Ghent"),
        ("Ana,Ghent,cook\nBo,Metz,pilot\nCy,Rome,nurse", "Bo; Metz; pilot"),
        ("item,price,kg\nDesk,80,9\nSofa,300,40\nLamp, tall,12,2", "Lamp; tall; 12; 2"),
        ("item,price,,kg\n,net,gross,\nLamp,10,12,2\nDesk,70,80,9", "Lamp; 10; 12; 2"),
    ],
)
def test_columns_are_named_only_under_a_plain_header(table, line):
    assert line in lines_in(write("a.csv", table))


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (
            "<tr><th>Zone<th>Kind<th>Price<tr><td rowspan=2>EU<td>Slow<td>6<tr><td>Fast<td>19",
            "Zone: EU; Kind: Fast; Price: 19",
        ),
        ("<tr><th>Day<th>From<th>To<tr><td>Sunday<td colspan=2>Closed", "Day: Sunday; From, To: Closed"),
        (
            "<tr><th rowspan=2>Item<th colspan=2>Price<tr><th>net<th>gross<tr><td>Lamp<td>10<td>12",
            "Item: Lamp; Price net: 10; Price gross: 12",
        ),
        ("<tr><th>Name<th>City<tr><th colspan=2>Cooks<tr><td>Ana<td>Ghent", "Name: Ana; City: Ghent"),
        ("<tr><td><b>Name</b><td><b>City</b><tr><td>Ana<td>Ghent", "Name: Ana; City: Ghent"),
        ("<tr><th>Name<th>City<tr><td><b>Ana</b><td><b>Ghent</b><tr><td>Bo<td>Metz", "Bo; Metz"),
        ("<tr><th>Notes<td><tr><th>Tenant<td>Ana<tr><th>Rent<td>700", "Rent; 700"),
        ("<tr><td><table><tr><th>Name<th>City<tr><td>Ana<td>Ghent</table><td>Menu", "Name: Ana; City: Ghent"),
        ("<caption>Rooms</caption><tr><th>Room<th>Area<tr><td>Hall<td>10<sup>2</sup>", "Room: Hall; Area: 10^2"),
    ],
)
@pytest.mark.parametrize("file", ["a.html", "a.md"])
def test_a_cell_of_html_is_named_by_the_header_that_stands_over_it(file, rows, line):
    assert line in lines_in(write(file, f"<table>{rows}</table>"))


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("<img src=tick.png alt=Yes>", "[image: Yes]"),
        ("<img src=tick.png>", "[image]"),
        ("<svg aria-label=Yes><path/></svg>", "[image: Yes]"),
        ("<span style='display: none'>0019</span>19", "19"),
        ("<span hidden>0019</span>19", "19"),
        ("<strike>29</strike>19", "~~29~~19"),
        ("<select><option>Monthly<option selected>Yearly</select>", "Yearly"),
        ("<input value=19>", "19"),
        ("<input value=token hidden>19", "19"),
        ("<div style='display:none'><input value=token></div>19", "19"),
    ],
)
def test_a_cell_of_html_is_read_as_it_is_shown(cell, shown):
    page = f"<table><tr><th>Plan<th>Offer<tr><td>Pro<td>{cell}</table>"

    assert lines_in(write("a.html", page)) == [f"Plan: Pro; Offer: {shown}"]


@pytest.mark.parametrize(
    ("first", "line"),
    [
        ("Notice | 30 days", "Rent; 700"),
        ("Cost | 2024", "Cost: Rent; 2024: 700"),
        ("Cost | 1-year lease", "Cost: Rent; 1-year lease: 700"),
    ],
)
def test_a_label_and_its_amount_are_no_header_though_markdown_needs_one(first, line):
    assert line in lines_in(write("a.md", f"{first}\n-|-\nRent | 700\nDeposit | 900"))


def test_markdown_is_read_as_it_is_shown_and_loses_no_cell():
    text = (
        "Fees\n====\n\nKind | Fee\n-|-\na \\| b | 1\nc | 2 | 3\n\n````\n```\n# x\n````\n\n| | |\n|-|-|\n| Rent | 700 |"
    )

    assert lines_in(write("a.md", text)) == [
        *("Fees: Kind; Fee", "Kind: a | b; Fee: 1", "c | 2 | 3"),
        *("````", "```", "# x", "````"),
        "Rent; 700",
    ]


def test_a_merged_cell_of_a_sheet_belongs_to_each_of_its_rows():
    book = workbook_of(["Zone", "Kind", "Price"], ["EU", "Slow", 6], [None, "Fast", 19])
    book.active.merge_cells("A2:A3")

    assert lines_in_workbook(book)[1] == "Zone: EU; Kind: Fast; Price: 19"


@pytest.mark.parametrize("mark", ["bold", "filter", "table"])
def test_a_sheet_can_say_which_row_is_the_header(mark):
    book = workbook_of(["Staff"], ["Name", "City"], ["Ana", "Ghent"])
    if mark == "bold":
        for cell in book.active[2]:
            cell.font = Font(bold=True)
    elif mark == "filter":
        book.active.auto_filter.ref = "A2:B3"
    else:
        book.active.add_table(Table(displayName="Staff", ref="A2:B3"))

    assert lines_in_workbook(book) == ["Staff", "Name: Ana; City: Ghent"]


def test_a_form_in_a_pdf_has_no_header_and_takes_none_from_the_page_before():
    save_pdf(TEXTS[:4], [["Owner", "Ana", "new"], ["Make", "Fiat", "old"], ["Year", "2021", "old"]])

    assert lines_in("docs/a.pdf")[-1] == "Year; 2021; old"


def test_labels_and_values_in_word_stay_as_they_stand():
    document = docx.Document()
    word_table(document, ["Notice", "30 days"], ["Rent", "700 euros"], ["Pets", "No"])

    assert lines_in_word(document) == ["Notice; 30 days", "Rent; 700 euros", "Pets; No"]


def test_merged_skipped_and_controlled_cells_of_word_keep_their_columns():
    document = docx.Document()
    table = word_table(
        document, ["Zone", "Kind", "Fee"], ["EU", "Slow", "low"], ["", "Fast", "high"], ["", "Air", "top"]
    )
    head, first, _, last = (row._tr for row in table.rows)
    head.get_or_add_trPr().append(word_xml("tblHeader"))
    table.cell(1, 0).merge(table.cell(2, 0))
    put_in_control(first.tc_lst[1])
    first.addnext(word_xml('bookmarkStart w:id="1" w:name="here"'))
    last.remove(last.tc_lst[0])
    last.get_or_add_trPr().append(word_xml('gridBefore w:val="1"'))

    assert lines_in_word(document) == [
        "Zone: EU; Kind: Slow; Fee: low",
        "Zone: EU; Kind: Fast; Fee: high",
        "Zone: (blank); Kind: Air; Fee: top",
    ]


@pytest.mark.parametrize(("marks", "line"), [("0", "Bo; Metz"), ("100", "Name: Bo; City: Metz")])
def test_a_row_of_word_whose_header_mark_is_off_is_no_header(marks, line):
    document = docx.Document()
    table = word_table(document, ["Name", "City"], ["Ana", "Ghent"], ["Bo", "Metz"])
    for row, mark in zip(table.rows, marks, strict=False):
        row._tr.get_or_add_trPr().append(word_xml(f'tblHeader w:val="{mark}"'))

    assert lines_in_word(document)[-1] == line


@pytest.mark.parametrize(
    ("run", "shown"),
    [
        ("<w:cr/>", "1 2"),
        ("<w:ptab/>", "1 2"),
        ('<w:br w:type="page"/>', "1 2"),
        ('<w:br w:type="column"/>', "1 2"),
        ("<w:rPr><w:dstrike/></w:rPr><w:t>9</w:t>", "1~~9~~2"),
        ("<w:rPr><w:vanish/></w:rPr><w:t>9</w:t>", "12"),
        ('<w:rPr><w:vanish w:val="0"/></w:rPr><w:t>9</w:t>', "192"),
        (
            "<w:ruby><w:rt><w:r><w:t>つき</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>月</w:t></w:r></w:rubyBase></w:ruby>",
            "1月2",
        ),
        (
            '<w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="a"/>'
            '<w:listEntry w:val="b"/></w:ddList></w:ffData></w:fldChar><w:fldChar w:fldCharType="end"/>',
            "1b2",
        ),
    ],
)
def test_the_text_of_word_is_neither_joined_nor_dropped(run, shown):
    document = docx.Document()
    paragraph = document.add_paragraph("1")
    paragraph._p.append(word_xml("r", run))
    paragraph.add_run("2")

    assert lines_in_word(document) == [shown]


def test_a_picture_in_a_cell_of_word_is_no_blank():
    document = docx.Document()
    table = word_table(document, ["Pro", "", "19"])
    gif = b"GIF89a\1\0\1\0\0\0\0;".ljust(32, b"\0")
    table.cell(0, 1).paragraphs[0].add_run().add_picture(io.BytesIO(gif))._inline.docPr.set("descr", "Yes")

    assert lines_in_word(document) == ["Pro; [image: Yes]; 19"]


def test_a_cell_of_a_sheet_that_is_struck_out_says_so():
    book = workbook_of(["Lamp", 29, 19])
    book.active["B1"].font = Font(strike=True)

    assert lines_in_workbook(book) == ["Lamp; ~~29~~; 19"]


def test_controls_fields_and_tracked_changes_of_word_are_read_as_shown():
    document = docx.Document()
    put_in_control(document.add_paragraph("It ends in May.")._p)
    paragraph = document.add_paragraph("See clause ")._p
    paragraph.append(word_xml('fldSimple w:instr="REF a"', "<w:r><w:t>4</w:t></w:r>"))
    paragraph.append(word_xml("del", "<w:r><w:delText>a</w:delText></w:r>"))
    paragraph.append(word_xml("ins", "<w:r><w:t>b</w:t></w:r>"))

    assert lines_in_word(document) == ["It ends in May.", "See clause 4b"]


@pytest.mark.parametrize("kind", ["footnote", "endnote"])
def test_a_note_of_word_stands_with_the_text_that_refers_to_it(kind):
    document = docx.Document()
    note = f'<w:{kind} w:id="2"><w:p><w:r><w:t>Not after May.</w:t></w:r></w:p></w:{kind}>'
    xml = f"<w:{kind}s {nsdecls('w')}>{note}</w:{kind}s>".encode()
    part = Part(PackURI(f"/word/{kind}s.xml"), "application/xml", xml, document.part.package)
    document.part.relate_to(part, f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}s")
    document.add_paragraph("We refund.")._p.append(word_xml("r", f'<w:{kind}Reference w:id="2"/>'))
    document.add_paragraph("We deliver.")

    assert lines_in_word(document) == ["We refund. [Note: Not after May.]", "We deliver."]


def test_only_a_log_may_hold_a_run_of_nuls():
    for name in ("a.log", "b.txt"):
        Path("docs", name).write_bytes(b"It began.\n" + b"\0" * 64 + b"It ended.")

    run = search("ended")

    assert run.output == [{"source": "a.log", "text": "It began.\nIt ended."}]
    assert "b.txt is not text" in events_of(run, "noted")[0].text
