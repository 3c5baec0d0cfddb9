"""A sheet of a workbook: .xlsx, .xlsm, .xlsb, .xls or .ods."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from gsom.errors import InputError
from gsom.features.columns import Column, listed, place_of, text_column
from gsom.io.layout import HEAD_LINES, TextFormat, layout_of
from gsom.io.table import Table

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_CELLS = 2**26


class SheetTable(Table):
    """The sheet asked for, or else the first that is not tiny beside the largest, as a cover or notes are."""

    whole = by_hand = True

    def __init__(self, path: Path, given: TextFormat) -> None:
        name, others, rows = _read_sheet(path, given.sheet)
        rows = rows[given.skip :]
        head = [[_text(cell).strip() for cell in row] for row in rows[:HEAD_LINES]]
        margin = next((place for place, cells in enumerate(zip(*head, strict=True)) if any(cells)), 0)
        found = layout_of(path, [row[margin:] for row in head], "", given)
        if not found.head:
            raise InputError(f"{path} has a header but no rows")
        super().__init__(path, found.header, list(zip(*found.head, strict=True)))
        self.decimal, self._margin = found.decimal, margin
        self._first, self._rows = found.first, rows[found.first - given.skip :]
        self.notes += found.notes()
        if others and given.sheet is None:
            self.notes.append(f"The sheet {name!r} was read; `sheet` picks another of {listed(others)}")

    def columns(
        self, places: Sequence[int], as_text: Collection[int] = (), *, keep_empty_rows: bool = True
    ) -> list[Column]:
        """An empty row is always skipped: on a sheet it is spacing."""
        self._kept = [number for number, row in enumerate(self._rows) if row.count("") < len(row)]
        found = []
        for place in places:
            cells = [self._rows[number][self._margin + place] for number in self._kept]
            if place in as_text or any(cell != "" and type(cell) not in (int, float) for cell in cells):
                found.append(text_column(self.names[place], map(_text, cells)))
            else:
                numbers = np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
                found.append(Column(self.names[place], "number", numbers))
        return found

    def where(self, row: int) -> str:
        return f"row {row + 1} (row {self._first + self._kept[row] + 1} of the sheet)"


def _read_sheet(path: Path, wanted: str | int | None) -> tuple[str, list[str], list[list[Any]]]:
    """The sheet's name, those of the other sheets that have cells, and its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(str(path)) as book:
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                if wanted is not None or sheet.visible == SheetVisibleEnum.Visible
            ]
            if wanted is not None:
                names = [_named(path, names, str(wanted))]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise InputError(f"{path} is not a whole workbook: {error}") from error
    sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height}
    if not sizes:
        raise InputError(f"{path} is empty" if wanted is None else f"the sheet {wanted!r} of {path} is empty")
    name = next(name for name, size in sizes.items() if 4 * size >= max(sizes.values()))
    if (sheets[name].total_height + 1) * (sheets[name].total_width + 1) > _MOST_CELLS:
        raise InputError(f"{path}: the sheet {name!r} spans more than the limit of {_MOST_CELLS:,} cells")
    return name, [other for other in sizes if other != name], sheets[name].to_python(skip_empty_area=False)


def _named(path: Path, names: list[str], wanted: str) -> str:
    if (place := place_of(names, wanted)) is not None:
        return names[place]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{path} has no sheet {wanted!r}; it has {listed(names)}")


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" * (text[-4:-3] == ".")  # so that 1.234 cannot pass for a thousand
