"""A grid of shares, such as a heatmap or a confusion matrix, as shaded text or as a picture."""

from cogloom.util.frozen import Frozen
from cogloom.viewer.dot import FONT, as_markup, render

_SHADES = " ░▒▓█"
# Dark text can be read on both.
_PALE = (244, 247, 251)
_DEEP = (96, 160, 224)


class Cell(Frozen):
    share: float | None  # None where there are no data.
    text: str


class Grid(Frozen):
    title: str
    corner: str = ""
    columns: list[str]
    rows: dict[str, list[Cell]]

    def shaded(self) -> list[list[str]]:
        """Returns the rows of a table for a terminal, with a shade before each cell's text."""
        rows = [[name, *map(_shade_cell, cells)] for name, cells in self.rows.items()]
        return [[self.corner, *self.columns], *rows]


def _shade_cell(cell: Cell) -> str:
    if cell.share is None:
        return "-"
    shade = _SHADES[round(cell.share * 4)]
    return f"{shade * 3} {cell.text}"


def picture_of(grids: list[Grid], caption: str, kind: str) -> bytes:
    tables = "".join(f"<tr><td>{_write_table(grid)}</td></tr>" for grid in grids)
    foot = f'<tr><td><font point-size="10" color="#566070">{as_markup(caption)}</font></td></tr>'
    label = f'<table border="0" cellspacing="8">{tables}{foot}</table>'
    return render(f'digraph {{ bgcolor=white; grid [shape=plain, fontname="{FONT}", label=<{label}>] }}', kind)


def _write_table(grid: Grid) -> str:
    title = f'<tr><td colspan="{len(grid.columns) + 1}"><b>{as_markup(grid.title)}</b></td></tr>'
    head = "".join(f"<td>{as_markup(name)}</td>" for name in (grid.corner, *grid.columns))
    rows = "".join(
        f'<tr><td align="right">{as_markup(name)}</td>{"".join(map(_write_cell, cells))}</tr>'
        for name, cells in grid.rows.items()
    )
    return f'<table border="0" cellspacing="3" cellpadding="8">{title}<tr>{head}</tr>{rows}</table>'


def _write_cell(cell: Cell) -> str:
    if cell.share is None:
        return '<td width="90"><font color="#566070">no data</font></td>'
    fill = "".join(f"{round(pale + (deep - pale) * cell.share):02x}" for pale, deep in zip(_PALE, _DEEP, strict=True))
    return f'<td width="90" bgcolor="#{fill}"><font color="#1b2330">{as_markup(cell.text)}</font></td>'
