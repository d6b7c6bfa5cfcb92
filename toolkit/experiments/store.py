"""Finished work, kept in SQLite as JSON so that a killed run can go on."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"mlab")


class Store:
    """Results by the fingerprint of all that they depend on. Without a path it lives in memory."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = path
        # SQLite takes a file of one byte for an empty database, and would write over it.
        if path is not None and os.path.isfile(path) and os.path.getsize(path) == 1:
            raise ValueError(f"{path} is not a store of results")
        with self._clear_errors():
            target = ":memory:" if path is None else os.path.abspath(path)
            self._database = sqlite3.connect(target, timeout=60, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def _prepare(self) -> None:
        run = self._database.execute
        run("BEGIN IMMEDIATE")  # Another run may be creating the same file.
        (owner,), (version,) = *run("PRAGMA application_id"), *run("PRAGMA user_version")
        if not owner and not run("SELECT 1 FROM sqlite_master").fetchone():
            run(f"PRAGMA application_id = {_APPLICATION_ID}")
            run(f"PRAGMA user_version = {FORMAT_VERSION}")
            run("CREATE TABLE results (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
        elif owner != _APPLICATION_ID:
            raise ValueError(f"{self.path} is another program's database, not a store of results")
        elif version > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, and this marginlab reads up to "
                f"{FORMAT_VERSION}: upgrade marginlab or use another store"
            )
        run("COMMIT")

    def get(self, key: str) -> dict[str, Any] | None:
        """The result under `key`, if there is one."""
        with self._clear_errors():
            query = "SELECT result FROM results WHERE key = ?"
            row = self._database.execute(query, [key]).fetchone()
            return row and json.loads(row[0])

    def put(self, key: str, result: dict[str, Any]) -> None:
        """Keep `result`; it is on disk when this returns."""
        with self._clear_errors():
            self._database.execute("REPLACE INTO results VALUES (?, ?)", [key, json.dumps(result)])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise OSError(f"cannot use {self.path} as a store of results: {error}") from error
