"""The finished trials of sweeps, kept in one SQLite file.

Only the calling process writes it, so a cluster needs no shared disk, and SQLite's transactions
keep it whole if that process is killed. It holds JSON, never a pickle.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from spca_sdp._reporting import warn
from spca_sdp.experiments.fingerprints import fingerprint
from spca_sdp.experiments.trials import Outcome, Trial

_APPLICATION_ID = int.from_bytes(b"SPCA")
_VERSION = 1


class Checkpoint:
    """Reads and writes outcomes for these methods. With no path, it keeps nothing."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        methods: Mapping[str, Callable[..., Any]],
        polish: bool,
    ) -> None:
        # Taken before any method runs, since running one may change its state.
        self._keys = {} if path is None else _method_keys(methods, polish)
        self._database = sqlite3.connect(":memory:") if path is None else _open(Path(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def read(self, trial: Trial) -> dict[str, Outcome]:
        query = "SELECT outcome FROM outcomes WHERE trial = ? AND method = ?"
        return {
            label: json.loads(outcome)
            for label, key in self._keys.items()
            for (outcome,) in self._database.execute(query, (_trial_key(trial), key))
        }

    def write(self, trial: Trial, outcomes: Mapping[str, Outcome]) -> None:
        """Keep all but the failures, whose cause may be gone next time."""
        with self._database:
            for label, outcome in outcomes.items():
                if label in self._keys and not outcome["status"].startswith("failed"):
                    row = (_trial_key(trial), self._keys[label], json.dumps(outcome))
                    self._database.execute("REPLACE INTO outcomes VALUES (?, ?, ?)", row)


def _trial_key(trial: Trial) -> str:
    return json.dumps(asdict(trial))


def _method_keys(methods: Mapping[str, Callable[..., Any]], polish: bool) -> dict[str, str]:
    keys = {}
    for label, method in methods.items():
        try:
            # The label keeps apart two runs of one randomised method.
            keys[label] = fingerprint((label, method, polish))
        except Exception as error:  # a user's object may raise anything when it is inspected
            warn(
                f"The trials of {label!r} will not be kept in the checkpoint, because it uses a "
                f"value whose changes could not be noticed ({type(error).__name__}: {error})."
            )
    return keys


def _open(path: Path) -> sqlite3.Connection:
    path = path.expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"checkpoint must name a file, but {path} is a folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=60)
    try:
        _prepare(database, path)
    except sqlite3.DatabaseError as error:
        database.close()
        raise ValueError(f"Cannot use {path} as a sweep checkpoint: {error}.") from error
    return database


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    def ask(query: str) -> int:
        return int(database.execute(query).fetchone()[0])

    # SQLite takes a file of one byte for an empty database, and would overwrite it.
    if ask("SELECT count(*) FROM sqlite_master") == 0 and path.stat().st_size != 1:
        database.executescript(
            f"""BEGIN IMMEDIATE;
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {_VERSION};
            CREATE TABLE IF NOT EXISTS outcomes (
                trial TEXT, method TEXT, outcome TEXT, PRIMARY KEY (trial, method)
            );
            COMMIT;"""
        )
    if ask("PRAGMA application_id") != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it belongs to another program")
    if (version := ask("PRAGMA user_version")) > _VERSION:
        raise sqlite3.DatabaseError(f"its format is version {version}, so upgrade spca_sdp")
