import numpy as np
import pytest

from gsom.features.cells import cell_parser
from gsom.features.columns import text_column
from gsom.features.kinds import typed


def read(cells, decimal=None):
    return typed(text_column("x", cells), decimal)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,245.17", "-$3", "($20.50)", "$ 0.5", "NA"], [1245.17, -3, -20.5, 0.5, np.nan]),
        (["1.245,17 €", "3 €", "1 000,5 €"], [1245.17, 3, 1000.5]),
        (["15%", "2.5 %", "0"], [0.15, 0.025, 0]),
        (["1,234,567", "1,250", "None"], [1234567, 1250, np.nan]),
        (["1,250", "980", "12,400"], [1250, 980, 12400]),
        (["$1,251", "$2,503"], [1251, 2503]),
        (["1,251", "0,5"], [1.251, 0.5]),
        (["1'200.5", "12,34,567", "−4", "1e3"], [1200.5, 1234567, -4, 1000]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    column = read(cells)
    assert (column.kind, column.fault) == ("number", None)
    np.testing.assert_allclose(column.values, numbers)
    if cells[1] != "980":  # which a whole column shows, and no single cell
        np.testing.assert_allclose([*map(cell_parser(cells, None), cells)], numbers)


def test_a_comma_that_could_be_either_is_settled_by_the_table_or_asked_about():
    cells = ["1,251", "2,503"]
    assert "`decimal=','`" in read(cells).fault.problem
    assert (read(cells, ".").values[0], read(cells, ",").values[0]) == (1251, 1.251)


@pytest.mark.parametrize("seed", range(4))
def test_any_amount_comes_back_from_any_style(seed):
    amounts = (np.random.default_rng(seed).normal(size=50) * 10.0 ** np.arange(50).clip(0, 8)).round(2)
    english = [f"{amount:,.2f}" for amount in amounts]
    for marks in (",.", ".,", " ,", "'."):
        cells = [cell.translate(str.maketrans(",.", marks)) for cell in english]
        np.testing.assert_array_equal(read(cells).values, amounts)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["31/01/2024", "1/2/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "01.02.2024"],
        ["2024/1/31", "Feb 1, 2024"],
        ["31-Jan-24", "1 February 2024"],
        ["2024-01-31T01:30:00+01:30", "1/31/2024 11:00 PM -01"],
    ],
)
def test_dates_as_people_write_them(cells):
    assert read([*cells, "NA"]).labels().tolist() == ["2024-01-31", "2024-02-01", ""]


@pytest.mark.parametrize(
    ("cells", "kind", "note"),
    [
        (["01/02/2024", "03/04/2024"] * 5, "text", "dates that could start with the day or with the month"),
        (["9:30", "11:15 PM", "00:00:10"], "time", ""),
        (["0", "1", "2", "3+"] * 5, "category", ""),
        (["02134", "10001"] * 5, "category", ""),
        (["None", "Brick", "Stone"] * 5, "category", ""),
        ([f"A-{n}" for n in range(100)], "id", "an identifier"),
        ([f"10.0.{n % 5}.{n}" for n in range(100)], "id", "an identifier"),
        ([f"{n}" if n % 4 else f"PC {n}" for n in range(100)], "id", "an identifier"),
        ([f"call back on day {n % 60}" for n in range(100)], "text", "free text"),
        ([f"town{n % 900}" for n in range(2700)], "text", "too many levels"),
    ],
)
def test_what_other_text_is_taken_for(cells, kind, note):
    assert (read(cells).kind, read(cells).note) == (kind, note)


@pytest.mark.parametrize("good", [[f"{n}.5" for n in range(40)], [f"2024-01-{n:02}" for n in range(1, 31)]])
@pytest.mark.parametrize("words", [1, 70])
def test_a_word_does_not_turn_measurements_into_a_category(good, words):
    fault = read([*good, *["tbd"] * words]).fault
    assert (fault.row, fault.problem[:11]) == (len(good), "holds 'tbd'")


def test_spellings_of_a_level_are_one_level_but_genotypes_are_not():
    assert read(["New York"] * 3 + ["new\xa0york.", "Oslo", "Oslo"]).levels.tolist() == ["New York", "Oslo"]
    assert read(["TRUE", "true", "False", "false"]).levels.tolist() == ["False", "True"]
    assert len(read(["AA", "Aa", "aa"] * 2).levels) == 3
