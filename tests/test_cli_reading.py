import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from spca_sdp.cli import reading
from spca_sdp.cli.format import Format

CLEAN = "âge,b,c\n1.5,-2.25,3.5\n4.25,0.5,1200.5\n2.5,7.75,0.25\n"
VALUES = np.array([[1.5, -2.25, 3.5], [4.25, 0.5, 1200.5], [2.5, 7.75, 0.25]])
HEADER, *ROWS = CLEAN.splitlines()
BARE = "\n".join(ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
MATRIX = np.array([[2, 1, 0], [1, 3, 0.5], [0, 0.5, 4]])


def read_file(path, form, notes):
    table = reading.read_file(path, form, notes)
    return pd.DataFrame(table.values, table.rows.all_names(), table.columns.all_names())


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path, notes = tmp_path / "table.csv", []
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, Format(**flags), notes), " ".join(notes)

    return read


def with_column(name, cells, *, last=False):
    pairs = zip([name, *cells], CLEAN.splitlines(), strict=True)
    return "\n".join(f"{line},{cell}" if last else f"{cell},{line}" for cell, line in pairs)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.replace(",", "\t"), ""),
        (CLEAN.replace(",", "   "), ""),
        (CLEAN.replace(",", " | "), ""),
        (CLEAN.replace(",", ";"), ""),
        (EUROPEAN, ""),
        (EUROPEAN.replace(";", "\t"), ""),
        ("\n".join(f'"{line}"'.replace(";", '","') for line in EUROPEAN.splitlines()), ""),
        (EUROPEAN.replace("1200", "1.200"), ""),
        (EUROPEAN.replace("1200", "1\xa0200"), ""),
        (CLEAN.replace("1200.5", '"1,200.5"'), ""),
        (CLEAN.replace("-", "\u2212").replace("â", "a\u0302"), ""),
        (CLEAN.replace("\n", "\n\n,,\n"), ""),
        (CLEAN.replace("\n", ",,\n"), ""),
        ("".join(f",{line}\n" for line in CLEAN.splitlines()), ""),
        ("Survey\n" + CLEAN, "skipped line 1"),
        ("Survey,,\n,,\n" + CLEAN, "skipped line 1"),
        ("Survey, 2020\nBy us, in a, b, c and d\n" + CLEAN, "skipped lines 1 to 2"),
        ("sep=;\n" + EUROPEAN, "skipped line 1"),
        (with_column("", "012"), "column 1 is read as row names"),
        (with_column("", "123").removeprefix(","), "column 1 is read as row names"),
        (with_column("site", ["x 1", "y; 2", "3"]), "('site') is read as row names"),
        (with_column("kind", ["x", "", "y"], last=True), "('kind') holds text, and is left out"),
    ],
)
def test_files_as_people_save_them(read, text, note):
    table, notes = read(text)
    assert list(table.columns) == ["âge", "b", "c"]
    assert_allclose(table, VALUES)
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("â", "a").encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (with_column("n", "123"), "'n' looks like row numbers", {"drop": ["n"]}),
        (with_column("ID", "794"), "'ID' looks like a label", {"row_names": "ID"}),
        (with_column("class", "010", last=True), "'class' looks like a label", {"drop": ["4"]}),
        (with_column("day", ["1/2", "3/2", "4/2"]), "'1/2'.*not a plain number", {"drop": ["day"]}),
        (with_column("w", ["", "", ""], last=True), "'w'.*has no values", {"drop": ["w"]}),
        (with_column("", "794").removeprefix(","), "header has 3 names", {"row_names": "1"}),
        (CLEAN + "1.5,2.5\n" + "\n", "line 5 has 2 cell", {"skip_lines": [5]}),
        (CLEAN.replace("3.5\n", "3.5\n1,2,3,4\n"), "line 3 has 4 cell", {"skip_lines": [3]}),
        (CLEAN + "8.25,6,1204.25\n", "line 5 looks like totals", {"skip_lines": [5]}),
        (CLEAN + "1,NA,2\n", r"line 5, column 2 \('b'\): a value is missing", {"skip_lines": [5]}),
        (CLEAN + "1,True,inf\n", "'True' is not a finite.*2 cells", {"skip_lines": [5]}),
        (CLEAN.replace("c\n", "c\nkg,m,s\n"), "line 2, column 1.*'kg'", {"skip_lines": [2]}),
        (EUROPEAN + "1,5;2.5;3\n", "'2.5' does not use the decimal", {"skip_lines": [5]}),
        (CLEAN + '1,"1,234",2\n', "'1,234' has a thousands separator", {"skip_lines": [5]}),
        ("2019,2020,2021\n" + BARE, "line 1 could be names or data", {"header": True}),
        ("NA,0.5,0.1\n" + BARE, "line 1 could be names or data", {"skip_lines": [1]}),
        ("0.5,0.1\n" + BARE, "line 1 has 2", {"skip_lines": [1]}),
        ("a,b,c,d,e\n" + BARE, "line 1 has 5", {"skip_lines": [1]}),
        (CLEAN.replace(",", ":"), "--sep", {"sep": ":"}),
    ],
)
def test_a_doubtful_file_is_refused_and_the_remedy_works(read, content, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_allclose(read(content, **remedy)[0], VALUES)


@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_the_only_mark_are_not_guessed(read, mark):
    text = f"a;b\n1{mark}234;7\n12{mark}500;2\n"
    with pytest.raises(ValueError, match="line 2, column 1.*three decimals or a thousands"):
        read(text)
    assert list(read(text, decimal=mark)[0]["a"]) == [1.234, 12.5]


@pytest.mark.parametrize("text", [BARE, "Title\n" + BARE, "x,1.5,-2.25,3.5\ny,4.25,0.5,1200.5"])
def test_a_file_without_a_header_loses_no_row(read, text):
    table, notes = read(text)
    assert_allclose(table, VALUES[: len(text.removeprefix("Title\n").splitlines())])
    assert "read as data, not as names" in notes


def test_the_header_of_an_unnamed_pandas_table_is_not_data(read):
    assert_allclose(read(",0,1,2\n" + with_column("", "012").split("\n", 1)[1])[0], VALUES)


def test_one_and_two_columns(read):
    assert read("Title\nweight\n1.5\n0.5\n")[0].to_dict("list") == {"weight": [1.5, 0.5]}
    assert read("Title\na,b\n1.5,3\n0.5,1\n")[0].to_dict("list") == {"a": [1.5, 0.5], "b": [3, 1]}


def test_a_possible_label_is_noted_until_it_is_kept(read):
    text = with_column("y", "010", last=True)
    assert "'y' is used as data, but could be a label" in read(text)[1]
    assert read(text, keep=["y"])[1] == ""
    assert read(with_column("n", "123"), keep=["n"])[0].shape == (3, 4)


def test_shuffled_row_numbers_are_seen(read):
    text = "n,a\n" + "".join(f"{n},{n / 7}\n" for n in [3, 0, 7, 1, 5, 2, 6, 4])
    with pytest.raises(ValueError, match=r"row numbers \(0 to 7\)"):
        read(text)


def test_repeated_names_are_told_apart(read):
    table, notes = read("a,a,a (2)\n" + BARE)
    assert list(table.columns) == ["a", "a (3)", "a (2)"]
    assert "repeated name" in notes
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        read("a,a,b\n" + BARE, drop=["a"])


def test_features_in_rows(read):
    text = "gene,s1,s2,s3\nNA,1.5,2.5,0.5\n007,0.25,3.5,1\nclass,0,1,1\n"
    with pytest.raises(ValueError, match="'class' looks like a label"):
        read(text, features_in_rows=True, row_names="gene")
    table, _ = read(text, features_in_rows=True, row_names="gene", drop=["class"])
    assert table.to_dict("list") == {"NA": [1.5, 2.5, 0.5], "007": [0.25, 3.5, 1]}
    with pytest.raises(ValueError, match="'Total' looks like totals"):
        read("gene,s,t,Total\nx,1.5,2,3.5\ny,0.5,2.5,3\n", features_in_rows=True)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("2,1,0\n1,3,0.5\n0,0.5,4", ["column 1", "column 2", "column 3"]),
        ("a,b,c\n2,1,0\n1,3,0.5\n0,0.5,4", "abc"),
        ("a,2,1,0\nb,1,3,0.5\nc,0,0.5,4", "abc"),
        ("x,a,b,c\na,2,1,0\nb,1,3,0.5\nc,0,0.5,4", "abc"),
        (",a,b,c\nc,0,0.5,4\na,2,1,0\nb,1,3,0.5", "abc"),
        ("7,8,9\n2,1,0\n1,3,0.5\n0,0.5,4", "789"),
        (",0,1,2\n0,2,1,0\n1,1,3,0.5\n2,0,0.5,4", "012"),
    ],
)
def test_covariance_matrices(read, text, names):
    table, _ = read(text, covariance=True)
    assert list(table.columns) == list(table.index) == list(names)
    assert_allclose(table, MATRIX)


def test_a_matrix_and_a_data_table_are_not_confused(read):
    text = ",a,b,c\na,2,1,0\nb,1,3,0.5\nc,0,0.5,4"
    assert "Did you mean --covariance?" in read(text)[1]
    assert_allclose(read(text, covariance=True, drop=["a"])[0], MATRIX[1:, 1:])
    assert (
        "row 'z' is matched with column 'c'" in read(text.replace("\nc", "\nz"), covariance=True)[1]
    )
    with pytest.raises(ValueError, match="not symmetric.*leave out --covariance"):
        read(CLEAN, covariance=True)
    with pytest.raises(ValueError, match="4 rows and 3 columns"):
        read(CLEAN + "1,2,3", covariance=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no data"),
        (HEADER, "no rows of data"),
        ("Dear reader\nthis is\na letter", "no row holds plain numbers"),
        ('a,b\n"1,2\n' + "3,4\n" * 9, "line 2.*quotation mark"),
        ('a,b\n"' + "1" * (csv.field_size_limit() + 1), "line 2 has an overlong cell"),
    ],
    ids=["empty", "header", "prose", "quote", "long"],
)
def test_files_without_a_table(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_npy_files(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.column_stack([np.arange(3), VALUES]))
    with pytest.raises(ValueError, match="'column 1' looks like row numbers"):
        read_file(path, Format(), [])
    assert_allclose(read_file(path, Format(drop=["1"], features_in_rows=True), []), VALUES.T)
    for array, message in [(np.array([{}]), "not a .npy file of"), (np.ones(3), "two-dimensional")]:
        np.save(path, array)
        with pytest.raises(ValueError, match=message):
            read_file(path, Format(), [])


@pytest.mark.parametrize("first", ["a,b,,,", "NA,NA,NA,NA,NA"])
def test_a_first_line_of_full_width_is_not_blamed_for_its_width(read, first):
    text = f"{first}\n1.5,2.5,0.5,4.5,3.5\n2.5,0.5,7.5,1.5,2.5\n0.5,3.5,1.5,2.5,9.5\n"
    with pytest.raises(ValueError, match=r"line 1 has no numbers.*--skip-lines 1"):
        read(text)
    assert read(text, skip_lines=[1])[0].shape == (3, 5)
