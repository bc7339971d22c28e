import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from spca_sdp.experiments import checkpoint, sweep

SAMPLE = Path(__file__).parent / "samples" / "checkpoint_v1.db"
SETTING = {"n": 50, "d": 6, "s": 2, "spike": 4.0}


def run(path):
    return sweep(SETTING, methods=["truncated_power"], repeats=2, checkpoint=path)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute(statement).fetchall()
        database.commit()
        return rows


def test_a_version_1_file_still_opens(tmp_path, monkeypatch):
    path = shutil.copy(SAMPLE, tmp_path)
    stored = execute(path, "SELECT method, outcome FROM outcomes")
    fresh = run(path)  # the package has changed since, so this adds rows of its own
    assert len(execute(path, "SELECT * FROM outcomes")) == 4

    monkeypatch.setattr(checkpoint, "fingerprint", lambda value: stored[0][0])
    old = run(path)
    assert list(old) == list(fresh)
    assert all(repr(t) in outcome for t, (_, outcome) in zip(old["seconds"], stored, strict=True))


def test_a_newer_format_is_refused(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    execute(path, "PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="version 2, so upgrade"):
        run(path)


@pytest.mark.parametrize("content", [b"x", b"n,d\n1,2\n" * 50, None])
def test_another_file_is_refused_and_left_alone(tmp_path, content):
    path = tmp_path / "results"
    if content is None:
        execute(path, "CREATE TABLE mine (x)")
    else:
        path.write_bytes(content)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="Cannot use .*results as a sweep checkpoint"):
        run(path)
    assert path.read_bytes() == before


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError, match="must name a file"):
        run(tmp_path)


def test_rows_that_an_earlier_release_scored_are_not_served(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    execute(path, "UPDATE outcomes SET outcome = replace(outcome, 'true', 'false')")
    assert run(path)["exact_support"].all()


@pytest.mark.parametrize(
    "edit",
    [
        "'{'",
        "'[]'",
        "'{}'",
        "NULL",
        "x'ff00'",
        "json_remove(outcome, '$.error')",
        "json_set(outcome, '$.exact_support', 'yes')",
        "json_set(outcome, '$.n', 3)",
    ],
)
def test_a_row_in_the_wrong_shape_is_run_again_and_the_others_are_kept(tmp_path, edit):
    first = run(path := tmp_path / "trials.db")
    execute(path, "UPDATE outcomes SET outcome = replace(outcome, 'NaN', '9.0')")  # for json_set
    execute(path, f"UPDATE outcomes SET outcome = {edit} WHERE rowid = 1")
    with pytest.warns(UserWarning, match=r"trials\.db has 1 damaged"):
        second = run(path)
    assert (second["seconds"] == first["seconds"]).tolist() == [False, True]
    assert second["error"].equals(first["error"])
    assert run(path)["seconds"].equals(second["seconds"])


@pytest.mark.parametrize("damage", ["cut short", "overwritten"])
def test_the_good_rows_of_a_damaged_file_are_kept(tmp_path, damage):
    path = tmp_path / "trials.db"
    first = sweep(SETTING, methods="dense", repeats=60, checkpoint=path)
    content = path.read_bytes()
    rest = b"" if damage == "cut short" else b"\xff" * 4096 + content[-4096:]
    path.write_bytes(damaged := content[:-8192] + rest)
    with pytest.warns(UserWarning, match=r"trials\.db was damaged"):
        second = sweep(SETTING, methods="dense", repeats=60, checkpoint=path)
    assert (second["seconds"] == first["seconds"]).sum() >= 40
    assert second["error"].equals(first["error"])
    assert path.with_suffix(".db.damaged").read_bytes() == damaged
    assert len(execute(path, "SELECT * FROM outcomes")) == 60


def test_a_file_without_its_table_is_named(tmp_path):
    run(path := tmp_path / "trials.db")
    execute(path, "DROP TABLE outcomes")
    with pytest.raises(ValueError, match=r"trials\.db as a sweep checkpoint: no such table"):
        run(path)
