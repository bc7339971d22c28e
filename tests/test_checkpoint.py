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
        return database.execute(statement).fetchall()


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
