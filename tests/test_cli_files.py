"""Each format, large text, the flags that prepare the data, and the files that are written."""

import gzip
import lzma
import re
import shlex
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

from spca_sdp._files import written_whole
from spca_sdp.cli import main
from spca_sdp.cli.format import Format
from spca_sdp.cli.reading import read_file

TABLES = Path(__file__).parent / "samples" / "tables"
CLEAN = pd.read_csv(TABLES / "clean.csv", index_col=0)
BATCH = list("aabbb")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fit(capsys):
    def fit(file, flags=""):
        status = main(["fit", str(file), "-k", "2", *shlex.split(flags)])
        return (status, *capsys.readouterr())

    return fit


def read(file, **flags):
    return read_file(Path(file), Format(**flags), [])


@pytest.mark.parametrize(
    "name",
    [
        *("numeric_gene_ids.tsv *", "feature_counts.txt *", "series_matrix.txt *"),
        *("expression.gct *", "matrix.mtx *"),
        *("clean.csv.gz", "clean.xlsx", "savetxt_header.txt", "dated.csv"),
    ],
)
def test_one_table_in_many_layouts(name):
    values = read(TABLES / name.rstrip(" *"), features_in_rows="*" in name).values
    assert_array_equal(values.toarray() if sparse.issparse(values) else values, CLEAN)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Length", [6815, 2390, 6054, 8280, 341, 6642, 8258, 8408]),
        ("tcode", [5, 5, 2, 4, 5, 2, 1, 6]),
        ("Total", CLEAN.sum()),
    ],
)
def test_a_sample_that_is_none_stops_either_way_round(name, values, turned):
    extra = pd.DataFrame([list(values)], [name], CLEAN.columns)
    table = pd.concat([CLEAN, extra] if name == "Total" else [extra, CLEAN])
    (table.T if turned else table).to_csv("t.csv")
    with pytest.raises(ValueError, match=f"looks like.*--keep '{name}'"):
        read("t.csv", features_in_rows=turned)
    assert_array_equal(read("t.csv", features_in_rows=turned, drop=[name]).values, CLEAN)
    assert len(read("t.csv", features_in_rows=turned, keep=[name]).values) == 6


def test_codes_triangles_and_misleading_answers(fit):
    assert "line 2 looks like" in fit(TABLES / "dated_with_codes.csv")[2]
    assert "variance 1.8," in fit(TABLES / "lower_triangle.csv", "--covariance")[1]
    Path("ragged.csv").write_text(",a,b,c\na,1\nb,0.8,1\nc,0.1,0.2,1\n")
    assert "variance 1.8," in fit("ragged.csv", "--covariance")[1]
    assert "indefinite" in fit(TABLES / "pairwise_correlations.csv", "--covariance")[2]
    coded = pd.read_csv(TABLES / "missing_code.csv").rename("day{}".format)
    coded.to_csv("coded.csv")
    assert "samples 'day0', 'day1'" in fit("coded.csv")[2]
    assert re.search("line 2, column 5.*--missing", fit("coded.csv", "--missing-code=-99.99")[2])
    assert "variance 8.05297" in fit("coded.csv", "--missing-code=-99.99 --missing pairwise")[1]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
@pytest.mark.parametrize("ending", ["", "Source: us\n", "\n\n,,,\n"])
def test_a_long_file_is_read_to_the_last_digit(suffix, ending):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    frame.index = [f"s{i}" if i != 900 else "NA" for i in range(2000)]
    frame.iloc[1000, 2] = np.nan
    content = ("A title\n" + frame.to_csv() + ending).encode()
    Path("t" + suffix).write_bytes(gzip.compress(content) if "gz" in suffix else content)
    table = read("t" + suffix, missing="mean")
    assert_array_equal(table.values, frame)
    assert table.rows.all_names() == list(frame.index)
    with pytest.raises(ValueError, match=r"line 1003, column 4 \('c'\): a value is missing"):
        read("t" + suffix)


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("line", ["1.5,2", "1,2,3,4", "1,x,3", "1,inf,3", "1,True,3", "A title"])
def test_a_bad_line_deep_in_a_file_is_named(line, separator):
    lines = ["a,b,c", *(f"{i % 7}.25,{i % 5}.125,{i % 3}.0625" for i in range(4000))]
    lines.insert(1500, line)
    Path("t.csv").write_text("\n".join(lines).replace(",", separator))
    with pytest.raises(ValueError, match="line 1501"):
        read("t.csv", missing="mean")
    assert read("t.csv", skip_lines=[1501]).values.shape == (4000, 3)


def test_a_wide_file_keeps_odd_names_and_a_column_that_starts_with_gaps():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 600)).round(3)).add_prefix("x")
    frame.index = [*map("g{}".format, range(20)), "NA", "007", *map("h{}".format, range(18))]
    frame.iloc[:25, 7] = np.nan
    frame.to_csv("t.csv")
    table = read("t.csv", missing="mean")
    assert_array_equal(table.values, frame)
    assert table.rows.all_names() == list(frame.index)


def test_positions_of_genes_are_left_out_even_as_numbers():
    about = pd.DataFrame({"Chr": list("12X45678"), "Start": range(8), "Length": 90}, CLEAN.columns)
    about.join(CLEAN.T).to_csv("t.csv")
    assert_array_equal(read("t.csv", features_in_rows=True).values, CLEAN)


def write_h5ad(path):
    with h5py.File(path, "w") as file:
        matrix, group = sparse.csr_array(CLEAN.to_numpy(np.float32)), file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        for part in ("data", "indices", "indptr"):
            group[part] = getattr(matrix, part)
        for key, names in ("obs", CLEAN.index), ("var", CLEAN.columns):
            file[f"{key}/_index"] = list(names)
            file[key].attrs["_index"] = "_index"
        file["obs/lot/codes"], file["obs/lot/categories"] = [0, 0, 1, 1, 1], ["a", "b"]


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", CLEAN.to_csv())


def write_10x(path):
    Path(path).mkdir()
    with gzip.open(f"{path}/matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(CLEAN.T))
    genes = pd.DataFrame({"id": "ID", "symbol": CLEAN.columns, "type": "Gene Expression"})
    genes.to_csv(f"{path}/features.tsv.gz", sep="\t", header=False, index=False)
    Path(path, "barcodes.tsv").write_text("\n".join(CLEAN.index))


def write_sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["made in", 2020]}).to_excel(book, sheet_name="about")
        CLEAN.to_excel(book, sheet_name="data", startrow=2, startcol=1)


WRITERS = {
    "t.parquet": CLEAN.to_parquet,
    "t.h5ad": write_h5ad,
    "t.zip": write_zip,
    "t.CSV.XZ": lambda path: Path(path).write_bytes(lzma.compress(CLEAN.to_csv().encode())),
    "t.xlsx": write_sheets,
    "t.npz": lambda path: sparse.save_npz(path, sparse.csr_array(CLEAN)),
    "folder": write_10x,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_keeps_its_names_and_its_sparsity(name, fit):
    WRITERS[name](name)
    table = read(name)
    assert sparse.issparse(table.values) == (name in ("t.h5ad", "t.npz", "folder"))
    assert_array_equal(sparse.csr_array(table.values).toarray(), CLEAN)
    if name != "t.npz":
        assert [table.rows.all_names(), table.columns.all_names()] == [list(a) for a in CLEAN.axes]
    damaged = Path(name, "matrix.mtx.gz") if name == "folder" else Path(name)
    damaged.write_bytes(damaged.read_bytes()[:60])
    status, _, err = fit(name)
    assert status == 1
    assert re.fullmatch(f"spca-sdp: error: {name}: .*(damaged|cannot be read).*\n", err)


def test_a_missing_reader_is_named_with_its_command(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install openpyxl" in fit(TABLES / "clean.xlsx")[2]
    assert "pip install openpyxl" in fit(TABLES / "clean.csv", "-o out.xlsx")[2]


@pytest.mark.parametrize(
    "source",
    [
        "t.csv --covariate lot --drop code",
        "t.csv --batch code",
        "turned.csv --features-in-rows --covariate lot --drop code",
        "turned.csv --features-in-rows --batch code",
        "t.h5ad --batch lot",
    ],
)
def test_a_batch_is_removed_from_the_scores(source, fit):
    table = CLEAN.assign(lot=BATCH, code=[7, 7, 9, 9, 9])
    table.to_csv("t.csv"), table.T.to_csv("turned.csv"), write_h5ad("t.h5ad")
    file, flags = source.split(" ", 1)
    assert fit(file, f"{flags} -o l.csv --scores s.csv --correlations c.tsv")[0] == 0
    loadings, scores = (pd.read_csv(name, index_col=0) for name in ("l.csv", "s.csv"))
    residuals = CLEAN - CLEAN.groupby(BATCH).transform("mean")
    assert_allclose(scores, residuals @ loadings, atol=1e-9)
    assert list(scores.index) == list(CLEAN.index)
    correlations = pd.read_csv("c.tsv", sep="\t", index_col=0)["PC1"]
    assert_allclose(correlations, residuals.corrwith(scores["PC1"]))


def test_weights_and_no_centring(fit):
    CLEAN.assign(w=[1, 3, 1, 2, 1]).to_csv("w.csv")
    repeated = CLEAN.iloc[[0, 1, 1, 1, 2, 3, 3, 4]][["g3", "g6"]]
    best = np.linalg.eigvalsh(repeated.T @ repeated / 7)[-1]
    assert f"variance {best:.6g}," in fit("w.csv", "--weights w --no-center")[1]
    CLEAN.assign(w=[1, 3, None, 2, 1]).to_csv("w.csv")
    assert "line 4: 'w' is missing" in fit("w.csv", "--weights w --missing mean")[2]


def test_names_stay_text_in_a_sheet_and_figures_are_drawn(fit):
    CLEAN.rename(columns={"g1": "=1+1", "g2": "007"}).assign(lot=BATCH).to_csv("t.csv")
    assert fit("t.csv", "-o out.xlsx --biplot b.png --color-by lot --scree s.svg")[0] == 0
    names = openpyxl.load_workbook("out.xlsx").active["A"][1:3]
    assert [(cell.value, cell.data_type) for cell in names] == [("=1+1", "s"), ("007", "s")]
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")
    assert "dense PCA" in Path("s.svg").read_text()
    assert "Use .csv, .tsv or .xlsx" in fit("t.csv", "-o out.xls")[2]


def test_a_write_is_whole_and_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old"), target.chmod(0o640), link.symlink_to(target)

    def fill_the_disk():
        with written_whole(link) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space.*link"):
        fill_the_disk()
    assert target.read_text() == "old"
    with written_whole(link) as file:
        file.write(b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, target]
