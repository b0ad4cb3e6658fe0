from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mlp_parity.harness.goldens import npz
from mlp_parity.harness.intake import limits
from mlp_parity.harness.intake.dataset import dataset
from mlp_parity.harness.intake.files import read_table
from mlp_parity.harness.intake.limits import IntakeError
from tests.support import run_python


def read(content, features=None, targets=("dy",), classify=False, name="t.csv", **options):
    """The file is its own test set, so X_test and y_test are all of its rows, in order."""
    path = Path("t.parquet" if isinstance(content, pd.DataFrame) else name)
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
    "columns parted by spaces": lambda text: text.replace(",", "   ").replace("\n", " \n\n "),
    "numpy.savetxt": lambda text: "# Fit of dy in all the runs\n# " + text.replace(",", " "),
    "no-break spaces": lambda text: text.replace(",", "\xa0,"),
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
        ("1,2\x005,4", r"row 5: a NUL byte"),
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
        ("a:b:dy\n1:2:4\n", "Separate columns with"),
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
    [
        (["1", "2.0"], [1, 2]),
        (["1e0", "-2.00"], [1, -2]),
        *((pair, pair) for pair in (["cat", "None"], ["01", "1"], ["+", "-"], ["NA", "EU"])),
    ],
)
def test_labels_keep_their_kind(cells, labels):
    text = "a,dy\n" + "\n".join(f"{row % 3},{cells[row % 2]}" for row in range(12))
    assert read(text, classify=True).arrays["y_test"][:2].tolist() == labels


@pytest.mark.parametrize("label", ["", "NA", "0.5", "oops"])
def test_a_bad_label_is_named(label):
    with pytest.raises(IntakeError, match="row 5, column 'dy'"):
        read(with_row(f"1,2,{label}"), classify=True)


@pytest.mark.parametrize("labels", ["cat dog NA", "cat dog -", "YES NO NA", "+ - ?"])
def test_a_gap_among_words_is_no_class(labels):
    text = "a,dy\n" + "\n".join(f"{row},{labels.split()[row % 3]}" for row in range(12))
    with pytest.raises(IntakeError, match=r"row 4, column 'dy'.*missing value"):
        read(text, classify=True)


def test_a_row_keeps_its_line_below_cells_of_several_lines():
    text = 'a,note,dy\n1,"two\n\nlines",2\n\n' + "3,x,4\n" * 10
    assert read(text, ["a"]).arrays["y_test"].tolist() == [2] + [4] * 10
    with pytest.raises(IntakeError, match="row 16, column 'a'"):
        read(text + "?,x,4\n", ["a"])


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip", "t.xlsx"])
def test_packed_files_and_workbooks(frame, name):
    frame = frame.round(9).assign(flag=frame.a > 0)
    (frame.to_excel if name == "t.xlsx" else frame.to_csv)(name, index=False)
    content = Path(name).read_bytes()
    plain = read(frame.to_csv(index=False))
    assert npz.digest(read(content, name=name).arrays) == npz.digest(plain.arrays)
    with pytest.raises(IntakeError, match="cannot be read"):
        read(content[: len(content) // 2], name=name)


def test_a_workbook_is_read_from_the_sheet_with_the_target_and_keeps_its_row_numbers(frame):
    def workbook():
        with pd.ExcelWriter("t.xlsx") as book:
            pd.DataFrame({"About": ["Run 7"]}).to_excel(book, sheet_name="Notes")
            frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        return read(Path("t.xlsx").read_bytes(), name="t.xlsx")

    frame = frame.rename(columns={"a": "a\n(mm)"})
    assert workbook().notes == ["Read sheet 'Data' of t.xlsx, and no other."]
    assert workbook().features == ["a (mm)", "b", "c", "dz"]
    frame.loc[6, "b"] = np.nan
    with pytest.raises(IntakeError, match="row 10, column 'b': the cell is empty"):
        workbook()


@pytest.mark.parametrize(
    "row", ["1.5,0,2", "0,1,2", "0 1.5 2", "1,5;0;2", "NA,0,2", "1.5,0,setosa", "1.5,3,2\n1.5,0,2"]
)
def test_a_row_of_data_is_never_taken_for_the_header(row):
    with pytest.raises(IntakeError, match=r"has no header.*--no-header"):
        read(f"{row}\n" * 12, targets=["0"])


@pytest.mark.parametrize("saved", ["clean", "title", "byte-order mark", *list(SAVED)[1:5]])
def test_without_a_header_columns_count_from_zero(frame, saved):
    text = SAVED[saved](frame.to_csv(index=False, header=False, lineterminator="\n"))
    data = read(text, targets=["0"], has_header=False).arrays
    np.testing.assert_array_equal(np.c_[data["y_test"], data["X_test"]], frame)


@pytest.mark.parametrize(
    ("header", "options"),
    [("0,1,2", {}), ("400,410,420", {}), ("7,2.5,y", {}), ("7,2.5,3", {"has_header": True})],
)
def test_numbers_may_name_columns(header, options):
    *features, target = header.split(",")
    data = read(header + "\n0.5,1,3" * 12, targets=[target], **options)
    assert (data.features, len(data.arrays["y_test"])) == (features, 12)


@pytest.mark.parametrize("separator", ",;")
def test_a_name_may_hold_a_comma(frame, separator):
    text = frame.add_suffix(", mm").to_csv(index=False, sep=separator)
    data = read(text, ["b", "mm", "a, mm"], ["dy", "mm"])
    assert (data.features, data.targets) == (["b, mm", "a, mm"], ["dy, mm"])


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


@pytest.mark.parametrize("saved", [lambda frame: frame, lambda frame: frame.to_csv(index=False)])
def test_the_limit_counts_the_columns_in_use(frame, saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 2 * 60 * 3)
    assert read(saved(frame), ["a", "b"]).features == ["a", "b"]
    with pytest.raises(IntakeError, match="4 columns in use, holds more than the limit of 360"):
        read(saved(frame), ["a", "b", "c"])


def test_a_table_of_five_million_values_is_read():
    row = ",".join("0123456" * 112)
    header = ",".join(["dy", *(f"pixel{i}" for i in range(783))])
    Path("t.csv").write_text(header + f"\n{row}" * 7_000)
    data = dataset(read_table(Path("t.csv"), ["dy"]), None, ["dy"], None, classify=False)
    assert data.arrays["X_train"].shape == (5_600, 783)


def test_a_name_that_the_console_cannot_show_is_escaped(frame):
    frame.rename(columns={"a": "λ"}).to_csv("t.csv", index=False)
    command = ("-m", "mlp_parity.cli", "init", "t.csv", "--target", "dy", "--name", "mine")
    result = run_python(*command, "--params", '{"max_iter": 2}', cwd=".", PYTHONIOENCODING="cp1252")
    assert result.returncode == 0
    assert r"\u03bb, b, c" in result.stdout
