"""Internal: reading and writing databases, as Caffe2's `workspace.C` does."""

from __future__ import annotations

import os
from enum import IntEnum

from doppio import _native


class Mode(IntEnum):
    """`write` adds to a database or starts one. `new` empties a minidb, and refuses other types."""

    read = 0
    write = 1
    new = 2


class Cursor(_native.Cursor):
    """Starts at the first record. Keys and values are bytes."""

    def __init__(self, database: _native.Database) -> None:
        super().__init__(database)
        self._sorted = database.type != "minidb"

    def supports_seek(self) -> bool:
        """Whether the records are sorted by their keys."""
        return self._sorted


class Transaction:
    """It commits when it is deleted. Nothing is rolled back, and much is written before then."""

    def __init__(self, db: DB) -> None:
        self._db = db

    def put(self, key: str | bytes, value: str | bytes) -> None:
        key, value = (text.encode() if isinstance(text, str) else text for text in (key, value))
        self._db._require_writer().put(key, value)

    def commit(self) -> None:
        self._db._require_writer().commit()

    def __del__(self) -> None:
        if self._db._writer is not None:
            self.commit()


class DB:
    """A database that is open either for reading or for writing."""

    def __init__(self, db_type: str, name: str | os.PathLike[str], mode: Mode) -> None:
        path = os.fsencode(name)
        if b"\0" in path:
            raise ValueError("a path cannot hold a NUL character")
        self._name = os.fsdecode(name)
        reads = Mode(mode) == Mode.read
        self._database = _native.open_database(path) if reads else None
        self._writer = None if reads else _native.open_db_writer(db_type, path, mode == Mode.write)

    def new_cursor(self) -> Cursor:
        if self._database is None:
            raise _native.Error(f"{self._name} is not open for reading")
        return Cursor(self._database)

    def new_transaction(self) -> Transaction:
        self._require_writer()
        return Transaction(self)

    def close(self) -> None:
        """Commits what a transaction still holds."""
        writer, self._writer, self._database = self._writer, None, None
        if writer is not None:
            writer.commit()

    def _require_writer(self) -> _native.DbWriter:
        if self._writer is None:
            raise _native.Error(f"{self._name} is not open for writing")
        return self._writer


def create_db(db_type: str, name: str | os.PathLike[str], mode: Mode) -> DB:
    """Opens a "minidb", an "lmdb" or a "leveldb". For reading, the content tells the type."""
    return DB(db_type, name, mode)


def registered_dbs() -> list[str]:
    """The types that this build has."""
    return [name for name in ("minidb", "lmdb", "leveldb") if _native.has_db_type(name)]
