import gzip

import numpy as np
import pandas as pd
import pytest

from gsom.errors import InputError
from gsom.io.columns import Choices, rows_to_train
from gsom.io.layout import TextFormat
from gsom.io.tables import open_table, read_table

LINES = ["id,kind,a,b", "007,cat,1.5,20", "010,dog,-2.25,", "300,cat,3,40.5", "041,cat,4.75,50"]
CLEAN = "\n".join(LINES) + "\n"
VALUES = [[1.5, 20], [-2.25, np.nan], [3, 40.5], [4.75, 50]]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", text_format=None, **choices):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rows_to_train(open_table(path, text_format), Choices(**choices))

    return read


def assert_clean(rows):
    np.testing.assert_array_equal(rows.features, VALUES)
    assert (rows.names, rows.id_name, rows.left_out) == (["a", "b"], "id", {"kind": "text"})
    assert rows.ids.tolist() == ["007", "010", "300", "041"]


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": "\n".join('"' + n.replace(",", '","').replace(".", ",") + '"' for n in LINES),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of spaces": CLEAN.replace("20\n", "20\n   \n"),
    "rows of separators": CLEAN.replace("20\n", "20\n,,,\n") + ",,,\n",
    "title": "Pets, as of 2024\n\n" + CLEAN,
    "padded title": "Pets,,,\n,,,\n" + CLEAN,
    "title and decimal commas": "\ufeffPets\r\n" + SEMICOLONS.replace(".", ",").replace("\n", "\r\n"),
    "comments": "# Exported: 2025-02-04\n# Source: the vet\n" + CLEAN,
    "excel's sep line": "sep=;\n" + SEMICOLONS,
    "group names above": "Pet,,Size,\n" + CLEAN,
    "spaces after separators": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows alone": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "line break in a cell": CLEAN.replace("dog", '"big,\n""old"" dog"'),
    "units": CLEAN.replace("a,b\n", "a,b\n,,cm,kg\n"),
    "money": CLEAN.replace("1.5", "$1.50").replace("-2.25", "($2.25)"),
    "apostrophes": CLEAN.replace("dog", "'dog").replace("041,cat", "041,cat'"),
    **{f"gap {gap}": CLEAN.replace("25,", f"25,{gap}") for gap in ("NA", "?", "n/a", "NaN", "#N/A", " NULL")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_everyday_spellings_give_the_clean_result(read, spelling):
    assert_clean(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("name", ["t.CSV", "it's [1]*.csv", "id=5/t.csv", "t.data", "慧.csv"])
def test_a_file_name_is_only_a_name(read, tmp_path, name):
    (tmp_path / "it's 1 too.csv").write_text("other,table\n1,2\n")
    assert_clean(read(CLEAN, name))


def test_gzip_and_parquet(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "t.csv.gz"))
    frame = pd.DataFrame(VALUES, columns=["a", "b"]).astype({"a": "float32"})
    frame.insert(0, "id", ["007", "010", "300", "041"])
    frame["kind"] = pd.Categorical(["cat", "dog", "cat", None])
    assert_clean(read(frame.to_parquet(), "t.parquet"))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_named_not_guessed(read, encoding):
    content = CLEAN.replace("dog", "bête").encode(encoding)
    with pytest.raises(InputError, match="not utf-8 text; try `encoding="):
        read(content)
    assert_clean(read(content, text_format=TextFormat(encoding=encoding)))


@pytest.mark.parametrize(
    "content",
    ["1.5,20\n3,4.5\n", "1,5;20\n3;4,5\n", "1.5 20\n3 4.5\n", "0,1\n1.5,20\n3,4.5\n", "# x\n1.5,20\n3,4.5\n"],
)
def test_tables_without_column_names_keep_their_first_row(read, content):
    np.testing.assert_array_equal(read(content).features, [[1.5, 20], [3, 4.5]])


def test_missing_values_in_the_first_row_do_not_make_it_a_header(read):
    np.testing.assert_array_equal(read("NA,?\n1,2\n3,5\n").features, [[np.nan, np.nan], [1, 2], [3, 5]])


@pytest.mark.parametrize("first", ["2019,2020,2021", "4,oops,9"])
def test_an_ambiguous_first_row_is_asked_about(read, first):
    content = f"{first}\n5,1,7\n8,3,2\n6,6,1\n"
    with pytest.raises(InputError, match="line 1 could be a header or data"):
        read(content)
    assert read(content, text_format=TextFormat(header=True)).names == first.split(",")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nx,z\n", "no column of numbers"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        (CLEAN.replace("40.5", "lots"), r"row 3 \(line 4\), column 'b' holds 'lots'"),
        (CLEAN.replace("\n300", "\n\n\n300").replace("40.5", "-"), r"row 3 \(line 6\), column 'b' holds '-'"),
        (CLEAN.replace("40.5", "1e999"), "row 3 .* column 'b' holds an infinity"),
        (CLEAN.replace("1.5,20", "1.5,lots"), "row 1 .* column 'b' holds 'lots'"),
        (CLEAN.replace("3,40.5", "3"), "line 4 has 3 cells instead of 4"),
        (CLEAN + "1,cat,2,3,4\n", "line 6 has 5 cells instead of 4"),
        (CLEAN[:-9], "line 5 has 2 cells"),
        (CLEAN.replace("dog", '"dog'), "line 3 opens a quote"),
        ('a,note\n1,x\n2,x\n3,"y\n4,z\n5,z\n', "line 4 opens a quote"),
        ("a,b\nx,1,2\ny,3,5\nz,7,6\n", "line 1 has 2 cells, but the rows below have 3"),
        ("a\tb\n1,250\t3\n2,500\t4\n", "holds '1,250'.*`decimal=','`"),
        ("a;b\n1.25;3\n2,5;4\n7.5;1\n10.75;2\n", "holds '2,5', but the column's decimal mark"),
        ("a,b\n$12,3\n$14,4\n€9,5\n", r"holds '€9', but the column is in \$"),
        ("a,b\n12%,3\n14%,4\n9,5\n", "holds '9', but the column is in %"),
        ("a,b\n" + "1,2\n" * 30_000 + "1,two\n", r"row 30001 \(line 30002\), column 'b'"),
        ("1," * 30_000 + "\n", "past the limit"),
        ("1" * 2**22, "past the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_cut_off_gzip_is_not_a_shorter_table(read):
    whole = gzip.compress("".join(f"{n},{n * n}\n" for n in range(50_000)).encode())
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(whole[: len(whole) // 2], "t.csv.gz")


@pytest.mark.parametrize("name", ["t.parquet", "t.npy", "t.xlsx", "t.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(InputError, match=name):
        read(CLEAN, name)


def test_a_decimal_comma_far_down_the_file(read):
    assert read("a;b\n" + "1;2\n" * 500 + "3;4,5\n").features[-1].tolist() == [3, 4.5]


def test_a_row_of_missing_values_keeps_its_place_when_no_id_could_find_it(read):
    np.testing.assert_array_equal(read("a,b\n1,2\n,\n3,4\n,\n").features, [[1, 2], [np.nan] * 2, [3, 4]])


def test_columns_that_are_no_measurements_are_left_out_with_the_reason(read):
    rows = read(
        ",zip,storeId,paid,day,none,x\n" + "".join(f"{n},0{n % 2},5,{n},2024-01-02,,1\n" for n in range(9))
    )
    assert (rows.id_name, rows.names) == ("column1", ["paid", "x"])
    assert rows.left_out == {
        "zip": "text",
        "storeId": "an identifier",
        "day": "a time stamp",
        "none": "empty",
    }


def test_the_user_has_the_last_word_on_columns(read):
    assert read(CLEAN, features=["B", "1"]).names == ["b", "id"]
    assert read(CLEAN, ignore=["a"], id="kind").ids.tolist() == ["cat", "dog", "cat", "cat"]
    assert read(CLEAN, id="").ids is None
    assert read(CLEAN.replace("dog", "NA"), label="kind").labels.tolist() == ["cat", "", "cat", "cat"]
    with pytest.raises(InputError, match="no column 'c'; it has 'id', 'kind', 'a', 'b'"):
        read(CLEAN, label="c")
    with pytest.raises(InputError, match=r"row 2 .* sample weight '-2\.25'"):
        read(CLEAN, sample_weight="a")


def test_long_numbers_in_an_unnamed_first_column_are_the_id(read):
    assert read("".join(f"{1000025 + 37 * n},{n % 7},{n % 3}\n" for n in range(30))).id_name == "column1"
    assert read("".join(f"{1000025 + 37 * n},{50000 + n},3\n" for n in range(30))).id_name is None


@pytest.mark.parametrize("spelling", ["{}.0", "{:.6E}"])
def test_an_unnamed_id_survives_a_spreadsheet_and_a_gap(read, spelling):
    lines = [f"{spelling.format(1000025 + 37 * n) if n != 4 else ''},{n % 7},{n % 3}\n" for n in range(30)]
    assert read("".join(lines)).names == ["column2", "column3"]


@pytest.mark.parametrize(
    ("name", "first", "step", "is_id"),
    [
        ("sample", 1, 1, True),
        ("Patient no.", 507, 13, True),
        ("year", 1990, 1, False),
        ("pay", 20000, 7, False),
    ],
)
def test_row_numbers_and_serial_numbers_are_no_features(read, name, first, step, is_id):
    rows = read(f"{name},a,b\n" + "".join(f"{first + step * n},{n % 7},{n % 3}\n" for n in range(30)))
    assert (rows.id_name == name, name not in rows.names) == (is_id, is_id)


def test_a_padded_title_is_not_the_header_of_a_table_that_has_none(read):
    np.testing.assert_array_equal(read("Pets,,\n,,\n1,5,2\n3,4,8\n").features, [[1, 5, 2], [3, 4, 8]])


def test_true_and_false_are_numbers_only_in_a_column_of_their_own(read):
    content = "a,sold\n1.5,True\n2.5,FALSE\n3.5,NA\n"
    np.testing.assert_array_equal(read(content).features[:, 1], [1, 0, np.nan])
    frame = pd.DataFrame({"a": [1.5, 2.5], "sold": [True, False]})
    np.testing.assert_array_equal(read(frame.to_parquet(), "t.parquet").features[:, 1], [1, 0])
    assert read(content, label="sold").label_numbers is None
    with pytest.raises(InputError, match="column 'a' holds 'true'"):
        read(content.replace("2.5", "true"))


def test_npy_stays_on_disk_and_is_never_unpickled(tmp_path):
    np.save(path := tmp_path / "t.npy", np.arange(12, dtype=np.uint8).reshape(4, 3))
    rows = rows_to_train(open_table(path), Choices(label="3"))
    assert isinstance(rows.features, np.memmap)
    assert rows.features.dtype == np.uint8
    assert rows.labels.tolist() == ["2", "5", "8", "11"]
    np.save(path, np.array([[{}]], object))
    with pytest.raises(InputError, match="of numbers"):
        open_table(path)


def test_a_table_of_words_alone_has_a_header_only_if_its_first_row_is_not_like_the_rest(tmp_path):
    for header, first in (("cap,smell\n", "cap"), ("", "column1")):
        (path := tmp_path / "t.csv").write_text(header + "flat,none\nbell,foul\n" * 5)
        assert len(read_table(path)[first]) == 10


@pytest.mark.parametrize(
    ("start", "named"), [(b"FCS3.0    256", "FCS"), (b"\x89HDF\r\n", "HDF5"), (bytes(range(256)), "format;")]
)
def test_a_binary_file_is_told_so(read, start, named):
    with pytest.raises(InputError, match=f"binary file of another .*{named}"):
        read(start + b"\xff" * 99, "t.dat")


def test_a_row_of_totals_is_left_out_but_a_rare_one_is_not_taken_for_it(read):
    rows = "".join(f"{n % 2},{n * n},{n}.5\n" for n in range(2, 9))
    assert len(read("rate,a,b\n" + rows + "0.4,203,38.5\n").features) == 7
    assert len(read("a,b\n1,1\n" + "0,0\n" * 7 + "1,1\n").features) == 9


def test_a_workbook_gives_its_table_or_the_sheet_asked_for(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["a", "b"]).assign(day=pd.date_range("2024-01-30", periods=4))
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Cover", header=False, index=False)
        frame.to_excel(book, sheet_name="2023", index=False, startrow=2, startcol=1)
        frame.assign(a=["1,5", 1.234, "2,25", "x"]).to_excel(book, sheet_name="Later", index=False)
    columns = read_table(table := open_table(path))
    np.testing.assert_array_equal(np.c_[columns["a"].values, columns["b"].values], VALUES)
    assert columns["day"].labels()[2] == "2024-02-01"
    assert "'2023' was read" in table.notes[0]
    assert read_table(path, sheet="later")["a"].fault == read_table(path, sheet=3)["a"].fault
    with pytest.raises(InputError, match=r"row 2 \(row 3 of the sheet\), column 'a' holds '1.2340'"):
        rows_to_train(open_table(path, TextFormat(sheet="Later")), Choices())
    with pytest.raises(InputError, match="no sheet 'x'; it has 'Cover', '2023', 'Later'"):
        read_table(path, sheet="x")


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_writes_comes_back_exactly(read, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(30, random.integers(2, 6))) * 10.0 ** random.integers(-12, 15)
    values[:-1][random.random(values[:-1].shape) < 0.15] = np.nan
    separator, decimal = [(",", "."), (";", ","), ("\t", ","), (";", ".")][seed % 4]
    options = {"header": seed % 3 > 0, "na_rep": random.choice(["NA", "?"]), "quoting": seed % 2}
    content = (
        pd.DataFrame(values).add_prefix("x").to_csv(index=False, sep=separator, decimal=decimal, **options)
    )
    np.testing.assert_array_equal(read(content).features, values)
