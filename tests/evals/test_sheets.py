"""A scenario in a spreadsheet is what the sheet shows."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
from openpyxl.styles.numbers import BUILTIN_FORMATS

from cogloom.evals.suites.scenario_files import read_scenarios
from cogloom.util.errors import InputError
from support.shell import write


def workbook_of(*rows):
    book = openpyxl.Workbook()
    for row in [["question", "expected"], *rows]:
        book.active.append(row)
    return book


def truths_in(book):
    book.save("a.xlsx")
    return [scenario.ground_truth for scenario in read_scenarios(Path("a.xlsx"))]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (date(2024, 3, 5), "d mmmm yyyy", "5 March 2024"),
        (date(2024, 3, 5), "DD.MM.YYYY", "05.03.2024"),
        (date(2024, 3, 5), r"d\. mmm yy", "5. Mar 24"),
        (date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime(2024, 3, 5, 14, 7), "d/m/yyyy h:mm AM/PM", "5/3/2024 2:07 PM"),
        (time(9, 30), "h:mm", "9:30"),
        (timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
        (12.3456, "0.00", "12.35"),
        (0.1234, "0.0%", "12.3%"),
        (5, '0" %"', "5 %"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.567, BUILTIN_FORMATS[44], "$1,234.57"),
        (7, "000", "007"),
        (123456789012, "General", "123456789012"),
        (0.00005, "General", "0.00005"),
        ("Lima_x000D_\nPeru", "General", "Lima\nPeru"),
        (True, "General", "TRUE"),
    ],
)
def test_the_truth_is_what_the_cell_shows(value, code, shown):
    book = workbook_of(["Tell me.", value])
    book.active["B2"].number_format = code

    assert truths_in(book) == [shown]


def test_a_date_in_a_built_in_japanese_format_is_no_serial_number():
    book = workbook_of(["When?", 45356])
    book.active["B2"].number_format = "0"
    book.active["B2"]._style.numFmtId = 31

    assert truths_in(book) == ["2024-03-05"]


def test_a_truth_that_is_merged_down_belongs_to_each_row():
    book = workbook_of(["Capital?", "Lima"], ["Largest city?", None])
    book.active.merge_cells("B2:B3")

    assert truths_in(book) == ["Lima", "Lima"]


def test_a_row_that_is_merged_across_is_no_scenario():
    book = workbook_of(["Geography"], ["Capital?", "Lima"])
    book.active.merge_cells("A2:B2")

    with pytest.raises(InputError, match=r"a\.xlsx:2: a cell is merged across"):
        truths_in(book)


def test_a_formula_that_was_never_calculated_is_no_empty_truth():
    with pytest.raises(InputError, match="the formula in B2 was saved with no value"):
        truths_in(workbook_of(["Sum?", "=1+1"]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "```csv\nquestion,expected\nA?,x\nB?,y\n```\n"),
        ("a.csv", "question,expected\nA?,x\nquestion,expected\nB?,y\n"),
        ("a.jsonl", '~~~\n{"input": "A?", "expected": "x"}\n{"input": "B?", "expected": "y"}\n~~~'),
    ],
)
def test_a_fence_or_a_repeated_header_is_no_scenario(name, text):
    assert [scenario.ground_truth for scenario in read_scenarios(write(name, text))] == ["x", "y"]
