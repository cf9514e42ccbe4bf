"""The files that a table is read from. Files are never changed in place without a new time."""

from __future__ import annotations

import hashlib
import zlib
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pyspark.sql.connect import functions

from aqua.errors import OperationalError, ProgrammingError
from aqua.warehouse.model import TableName
from aqua.warehouse.spark.driver import Driver, MissingError
from aqua.warehouse.spark.language import quoted
from aqua.warehouse.spark.recall import Recall
from aqua.warehouse.spark.schema import METADATA, Relation

_TRIES = 5
_TASK_FILES = 100  # Spark would start a task for every few, by their size
_WILDCARDS = str.maketrans({one: f"\\{one}" for one in "\\*?[]{}"})


class File(NamedTuple):
    size: int
    time: int  # of its last change, in microseconds
    partitions: int = 0  # a checksum of those that it may belong to, unless its folder names one


class Listing(NamedTuple):
    shape: str
    files: dict[str, File]

    @property
    def latest(self) -> int:
        return max((one.time for one in self.files.values()), default=0)

    @property
    def size(self) -> int:
        return sum(one.size for one in self.files.values())

    def digest(self, until: int) -> str:
        """Of the files that are no later."""
        older = sorted(item for item in self.files.items() if item[1].time <= until)
        return hashlib.sha256(repr((self.shape, older)).encode()).hexdigest()


class Files:
    """A session goes on reading the files that it first found, until it is told to look again."""

    def __init__(self, driver: Driver, recall: Recall) -> None:
        self._driver, self._recall = driver, recall
        # What was in its folders when the session last looked, and which files it then took.
        self._known: dict[TableName, tuple[str | None, Listing, set[str]]] = {}

    def of(self, relation: Relation) -> Listing:
        key = relation.name, relation.shape
        if not relation.partitioning:
            self._recall.assume(key, relation, self._are_unchanged)
        return self._recall.get(key, lambda: self._look(relation))

    def _are_unchanged(self, relations: list[Relation]) -> bool:
        """One job lists them all."""
        sessions, listings, _ = zip(*(self._known[one.name] for one in relations), strict=True)
        seen = {path: file for listing in listings for path, file in listing.files.items()}
        places = (unquote(one.about["location"]) for one in relations)
        is_same_session = {*sessions} == {self._driver.identity}
        return is_same_session and self._under(*places, expected=len(seen)) == seen

    def size(self, relation: Relation) -> int:
        """Of all that is in its folder."""
        return sum(one.size for one in self._under(unquote(relation.about["location"])).values())

    def _under(self, *places: str, expected: int | None = None) -> dict[str, File]:
        """The cluster lists them."""
        path, time = (functions.col(f"{METADATA}.file_{n}") for n in ("path", "modification_time"))
        with suppress(MissingError), self._driver.session() as session:
            reader = session.read.format("binaryFile").option("recursiveFileLookup", value=True)
            found = reader.load([*places]).select(path, "length", functions.unix_micros(time))
            if expected:
                found = found.coalesce(1 + expected // _TASK_FILES)
            return {_plain(name): File(*rest) for name, *rest in self._driver.rows(found)}
        return {}

    def _look(self, relation: Relation) -> Listing:
        table, location = relation.name, unquote(relation.about["location"])
        session, seen, read = self._known.get(table, (None, None, set[str]()))
        for _ in range(_TRIES):
            if relation.partitioning:  # a folder counts only once it is added as a partition
                read = self._read(table)
            inside = _plain(relation.about["location"]).rstrip("/") + "/"
            outside = {path.rpartition("/")[0] for path in read if not path.startswith(inside)}
            places = [location, *(place.translate(_WILDCARDS) for place in sorted(outside))]
            found = Listing(relation.shape, self._under(*places, expected=len(read)))
            is_same = (session, seen) == (self._driver.identity, found)
            if not is_same:
                self._driver.frame(f"REFRESH TABLE {quoted(*table)}")
                session, seen, read = self._driver.identity, found, self._read(table)
                self._known[table] = session, seen, read
            # A file that is read and was not listed is empty, or has only just come.
            if is_same or read <= found.files.keys():
                files = {path: one for path, one in found.files.items() if path in read}
                return found._replace(files=self._placed(relation, inside, files))
        raise OperationalError(f"the files of {table.name} change faster than they can be listed")

    def _placed(self, relation: Relation, inside: str, files: dict[str, File]) -> dict[str, File]:
        """A partition can be renamed, which may change its rows and no file."""
        if not relation.partitioning:
            return files
        with suppress(ProgrammingError):  # unless its folders are its only list of partitions
            rows = self._driver.fetch(f"SHOW PARTITIONS {quoted(*relation.name)}")
            usual = {f"{inside}{name}".lower() for (name,) in rows}
            folders = {path: path.rpartition("/")[0].lower() for path in files}
            others = zlib.crc32(repr(sorted(usual - {*folders.values()})).encode())
            return {
                path: one if folders[path] in usual else one._replace(partitions=others)
                for path, one in files.items()
            }
        return files

    def _read(self, table: TableName) -> set[str]:
        with suppress(MissingError), self._driver.session() as session:
            return {*map(_plain, session.table(quoted(*table)).inputFiles())}
        return set()


def _plain(address: str) -> str:
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc}{unquote(parts.path)}"
