"""Table formats with a log, whose folders also hold the rows that were deleted or replaced."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tokbale.sources.folders import leftovers
from tokbale.sources.folders.tree import Tree, by_folder, split

_DATA_ENDINGS = (".parquet", ".orc", ".avro", ".lance")
_ICEBERG_METADATA = re.compile(leftovers.ICEBERG_METADATA)
_HIVE_TRANSACTION = re.compile(r"(delete_)?delta_\d{7,}_\d{7,}[\dv_]*")
_DUCKLAKE_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")


class Table(NamedTuple):
    kind: str
    location: str
    # How to get at its live rows.
    reader: str

    def problem(self) -> str:
        return (
            f"{self.location} is {self.kind} table, whose files also hold rows that were deleted "
            f"or replaced. Read its live rows with {self.reader}, write them to Parquet in another "
            "folder, and pack that"
        )


def find(tree: Tree) -> Table | None:
    """A table that some of the files kept belong to."""
    seen: set[str] = set()
    for start, names in tree.kept_by_folder(_DATA_ENDINGS).items():
        for folder in tree.outwards(start):
            if folder in seen:
                break
            seen.add(folder)
            if table := _table_in(tree, folder):
                return table
        if any(map(_DUCKLAKE_FILE.fullmatch, names)):
            return Table("a DuckLake", tree.shown(start), "DuckDB, through the table's catalog")
    return _hive_table(tree) or _hudi_partition(tree, seen)


def _table_in(tree: Tree, folder: str) -> Table | None:
    names = tree.names_in(folder)

    def inside(name: str) -> Iterable[str]:
        return tree.names_in(f"{folder}{name}/") if name in names else ()

    if "_delta_log" in names:
        location = tree.shown(folder)
        return Table("a Delta", location, f"deltalake.DeltaTable({location!r}).to_pyarrow_table()")
    if ".hoodie" in names:
        return _hudi(tree.shown(folder))
    if any(map(_ICEBERG_METADATA.fullmatch, inside("metadata"))):
        reader = "pyiceberg's catalog.load_table(NAME).scan().to_arrow()"
        return Table("an Iceberg", tree.shown(folder), reader)
    if any(name.endswith(".manifest") for name in inside("_versions")):
        location = tree.shown(folder)
        return Table("a Lance", location, f"lance.dataset({location!r}).to_table()")
    if "snapshot" in names and "schema-0" in inside("schema"):
        return Table("a Paimon", tree.shown(folder), "pypaimon, Flink or Spark")
    return None


def _hudi(location: str) -> Table:
    return Table("a Hudi", location, 'spark.read.format("hudi")')


def _hudi_partition(tree: Tree, folders: set[str]) -> Table | None:
    """Hudi's partitions have any names, so the table's own folder may be out of sight."""
    marks = [f".hoodie_partition_metadata{ending}" for ending in ("", ".parquet", ".orc")]
    for folder in sorted(folders):
        names = tree.names_in(folder)
        if any(mark in names for mark in marks):
            return _hudi(tree.shown(folder))._replace(kind="part of a Hudi")
    return None


def _hive_table(tree: Tree) -> Table | None:
    """Its files have no ending, and its log is the names of their folders."""
    folders = by_folder(path for path in tree.kept() if "delta_" in path)
    for folder in ["", *folders]:
        if _HIVE_TRANSACTION.fullmatch(split(tree.shown(folder))[1]):
            return Table("a transactional Hive", tree.shown(f"{folder}../"), "Hive or Trino")
    return None
