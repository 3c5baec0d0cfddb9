import csv

import numpy as np
import pandas as pd
import pytest

from gsom.errors import SettingError
from gsom.io.table_output import write_table

COLUMNS = {
    'the "id", as/is': np.array(["007", "a,b\nc", "é"], object),
    "neuron": np.array([3, -1, 0]),
    "distance": np.array([0.1 + 0.2, np.nan, 1e-300]),
}


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "it's [a].csv"])
def test_pandas_reads_back_what_was_written(tmp_path, name):
    write_table(path := tmp_path / name, COLUMNS)
    if name.endswith("parquet"):
        frame = pd.read_parquet(path)
    else:
        separator = "\t" if "tsv" in name else ","
        frame = pd.read_csv(path, sep=separator, dtype={0: str}, engine="python")
    assert list(frame) == list(COLUMNS)
    for name, column in COLUMNS.items():
        np.testing.assert_array_equal(frame[name], column)
    assert list(tmp_path.iterdir()) == [path]


def test_text_does_not_run_as_a_formula(tmp_path):
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1"]
    harmless = ["-5", "+1.5", "a=b", "007", ""]
    write_table(path := tmp_path / "t.csv", {"=name": np.array(formulas + harmless), "n": np.arange(11)})
    with path.open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", *(f"'{text}" for text in formulas), *harmless]


def test_a_long_column_of_digits_and_missing_values_stays_text(tmp_path):
    ids = np.array([""] * 5000 + ["0012"], object)
    write_table(path := tmp_path / "t.csv", {"id": ids, "n": np.arange(5001)})
    assert path.read_text().splitlines()[-2:] == [",4999", "0012,5000"]


def test_a_name_that_promises_another_format_is_refused(tmp_path):
    with pytest.raises(SettingError, match=r"written as \.csv"):
        write_table(tmp_path / "t.xlsx", COLUMNS)
