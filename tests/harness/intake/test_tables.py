from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mlp_parity.harness.goldens import npz
from mlp_parity.harness.intake import limits
from mlp_parity.harness.intake.dataset import dataset
from mlp_parity.harness.intake.files import read_table
from mlp_parity.harness.intake.limits import IntakeError


def read(content, features=None, targets=("dy",), classify=False, **options):
    """The file is its own test set, so X_test and y_test are all of its rows, in order."""
    path = Path("t.parquet" if isinstance(content, pd.DataFrame) else "t.csv")
    if isinstance(content, pd.DataFrame):
        pytest.importorskip("pyarrow")
        content.to_parquet(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(path, targets, **options)
    return dataset(table, table, targets, features, classify)


def with_row(row, header="a,b,dy", filler="1,2,4"):
    """`row` is on line 5 of the file, below a title and a blank line."""
    return "\n".join(["My export", "", header, filler, row, *[filler] * 10])


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": lambda text: text,
    "semicolons and decimal commas": semicolons,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,,\n  \n"),
    "title": lambda text: 'Run 7; "final", really\n\n' + text,
    "details that name the target": lambda text: "target,dy,,,\n" + text,
    "sep line": lambda text: "sep=;\n" + semicolons(text),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "capitals": lambda text: text.upper(),
    "quotes": lambda text: "\n".join('"' + row.replace(",", '","') + '"' for row in text.split()),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_very_same_numbers(frame, saved):
    data = read(saved(frame.to_csv(index=False, lineterminator="\n"))).arrays
    np.testing.assert_array_equal(data["X_test"], frame.drop(columns="dy"))
    np.testing.assert_array_equal(data["y_test"], frame.dy)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,,4", r"row 5, column 'b': the cell is empty"),
        ("1,NaN,4", r"row 5, column 'b': 'NaN' is a missing value"),
        ("1,2,#DIV/0!", r"row 5, column 'dy': '#DIV/0!' is a missing value"),
        ("1,-inf,4", r"row 5, column 'b': '-inf' is infinite"),
        ("1,1e999,4", r"row 5, column 'b': '1e999' does not fit"),
        ("1,9007199254740993,4", r"row 5, column 'b': '9007199254740993' does not fit"),
        ("1,12 mm,4", r"row 5, column 'b': '12 mm' is not a number"),
        ("1,1_000,4", r"row 5, column 'b': '1_000' is not a number"),
        ("1,True,4", r"row 5, column 'b': 'True' is not a number"),
        ('1,"1,234.5",4', r"row 5, column 'b': '1,234.5' has a thousands separator"),
        ('1,"1,234",4', r"row 5, column 'b': '1,234' is ambiguous.*--decimal ','"),
        ('1.5,"1,234",4', r"row 5, column 'b': '1,234' has a comma, but"),
        ("1,2", r"row 5: it has 2 cell.*header in row 3 has 3.*before column 'dy'"),
        ("1,2,5,", r"row 5: it has 4 cell"),
        ("1,2,5,4", r"row 5: it has 4 cell"),
        ("Source: the lab", r"row 5: .*no part of the table"),
        ('1,"2,4', r"row 5: this is not valid CSV"),
        ("a,b,dy", r"row 5, column 'a': 'a' repeats the header"),
    ],
)
def test_a_bad_row_is_named_as_the_user_sees_it(row, message):
    with pytest.raises(IntakeError, match=message):
        read(with_row(row))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,dy\n", "a header but no rows"),
        ("1,2,3\n4,5,6\n", "has no header"),
        ("a,b,dy\n1,2,4\n", r"has 1 row\(s\)"),
        ("a b dy\n1 2 4\n", "Separate columns with"),
        ("a,b,dyy\n1,2,4\n", "Unknown column 'dy'. Did you mean 'dyy'"),
        ("7,8,9\na,b,dy\n1,2,4\n", "row 1: these numbers stand above the header"),
        ("a,b,dy\nmm,s,mm\n1,2,4\n", "row 2, column 'a'.*units"),
        (with_row("1,2,4", "a,a,dy"), "columns 1 and 2 are both named 'a'"),
        (with_row("1,2,4", ",b,dy"), "column 1 has no name, like a saved row index"),
        (with_row("1,2,4", "Unnamed: 0,b,dy"), "looks like a saved row index"),
        (with_row("x,2,4", filler="y,2,4"), "column 'a'.*leave it out with --features"),
        (with_row("1,2,4") + "\n12,24,48", "row 16: this looks like a row of totals"),
        (with_row("1,2,4") + "\nTotal,2,4", "row 16: .*totals, since it says 'Total'"),
        (with_row("1,2,4").encode("utf-16"), "--encoding"),
    ],
)
def test_a_bad_table_gets_its_cause(content, message):
    with pytest.raises(IntakeError, match=message):
        read(content)


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_may_separate_thousands_needs_the_option(mark):
    content = with_row(f"1{mark}234;2;4", "a;b;dy", "1;2;4")
    with pytest.raises(IntakeError, match="is ambiguous"):
        read(content)
    assert read(content, decimal=mark).arrays["X_test"][1, 0] == 1.234


def test_another_encoding_is_read_on_request():
    content = with_row("1,2,4", "größe,b,dy").encode("cp1252")
    assert read(content, encoding="cp1252").features == ["größe", "b"]


def test_whatever_is_left_out_or_converted_is_said(frame):
    text = "Title\n" + frame.assign(flag=frame.a > 0, site="x").to_csv()
    data = read(text, features=["flag", "a"])
    np.testing.assert_array_equal(data.arrays["X_test"], np.c_[frame.a > 0, frame.a])
    assert data.notes == [
        "Skipped 1 line(s) of text above the header of t.csv.",
        "Columns of t.csv not used: column 1, b, c, dz, site.",
        "Read True as 1 and False as 0 in flag.",
    ]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [(["1", "2.0"], [1, 2]), (["cat", "None"], ["cat", "None"]), (["01", "1"], ["01", "1"])],
)
def test_labels_keep_their_kind(cells, labels):
    text = "a,dy\n" + "\n".join(f"{row % 3},{cells[row % 2]}" for row in range(12))
    assert read(text, classify=True).arrays["y_test"][:2].tolist() == labels


@pytest.mark.parametrize("label", ["", "NA", "0.5", "oops"])
def test_a_bad_label_is_named(label):
    with pytest.raises(IntakeError, match="row 5, column 'dy'"):
        read(with_row(f"1,2,{label}"), classify=True)


def test_parquet_and_csv_agree_to_the_bit(frame):
    frame = frame.assign(n=range(60), flag=frame.a > 0)
    assert npz.digest(read(frame).arrays) == npz.digest(read(frame.to_csv(index=False)).arrays)


def test_parquet_names_gaps_indexes_and_conversions(frame):
    narrow = read(frame.astype({"b": "float32"}))
    np.testing.assert_array_equal(narrow.arrays["X_test"][:, 1], frame.b.astype("float32"))
    assert narrow.notes == ["Read as float64 what is stored as float32: b."]
    with pytest.raises(IntakeError, match="'c' looks like a saved row index"):
        read(frame.set_index("c"))
    frame.loc[6, "b"] = np.nan
    with pytest.raises(IntakeError, match="row 7, column 'b': the cell is empty"):
        read(frame)


def test_a_damaged_parquet_file_is_named():
    pytest.importorskip("pyarrow")
    Path("t.parquet").write_text("a,dy\n1,2\n")
    with pytest.raises(IntakeError, match="cannot be read as Parquet"):
        read_table(Path("t.parquet"), ["dy"])


def test_input_past_a_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(IntakeError, match="limit of 100 MB"):
        read_table(Path("huge.csv"), ["dy"])
    rows = limits.MAX_VALUES // 2 + 1
    with pytest.raises(IntakeError, match="limit of 5,000,000 values"):
        read(pd.DataFrame({"a": np.zeros(rows, "int8"), "dy": np.zeros(rows, "int8")}))
    with pytest.raises(IntakeError, match="limit of 5,000,000 values"):
        read("a,dy\n" + "1,2\n" * rows)
