"""Files and folders whose names alone show that they are not data."""

import re
from typing import NamedTuple

from tokbale.support.terminal import plural


class Reason(NamedTuple):
    """What a file is, that is passed over. Only `noun` takes the plural."""

    noun: str
    rest: str = ""

    def of(self, count: int) -> str:
        return f"{plural(count, self.noun)} {self.rest}".rstrip()

    def __str__(self) -> str:
        article = "an" if self.noun[0] in "aeiou" else "a"
        return f"{article} {self.noun} {self.rest}".rstrip()


METADATA = Reason("hidden or metadata file")
SYSTEM = Reason("leftover", "of the system, an archiver or Python")
CHECKSUM = Reason("checksum file")
DOWNLOAD = Reason("file", "whose download or copy is unfinished")
BOOKKEEPING = Reason("marker", "that a job or table keeps beside its data")
UNCOMMITTED = Reason("leftover", "of a job that failed or is still running")
CACHE = Reason("cache file", "of Hugging Face's libraries")

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ICEBERG_METADATA = rf"(?:v\d+|\d{{5,}}-{_UUID})(?:\.gz)?\.metadata\.json(?:\.gz)?"
# Hive marks a task's files, and their folders, with these until the query commits.
_HIVE_TEMPORARY = r"(?:_tmp|_task_tmp|-tmp)\.(?:-ext-\d+|\d{6}_\d+|(?:base|delta)_\d+).*"
# `datasets` names a build's folder, and its locks, for a hash or a version.
_BUILD = r"(?:[0-9a-f]{16,}|\d+\.\d+\.\d+)"
# A code corpus may hold a `site.conf.part`, so such endings count only after one of these.
_DOWNLOADED = r"jsonl?|ndjson|parquet|arrow|csv|tsv|txt|wet|gz|zstd?|xz|bz2|lz4|zip|tar"
_UNFINISHED_ENDING = (
    r"\.(?:crdownload|filepart|aria2|_COPYING_)|_\.gstmp"
    r"|(?:\.[0-9a-f]{8})?\.(?:part|partial|incomplete|download|tmp)"
)

_FILE_NAMES = {
    METADATA: (
        r"\..*"
        r"|(?i:(?:readme|licen[sc]e|citation)(?:[_-][\w-]{1,8})?(?:\.(?:md|rst|txt|cff|bib))?"
        r"|(?:dataset_infos?|dataset_dict|state|metadata|croissant)\.json"
        r"|thumbs\.db|desktop\.ini)"
    ),
    SYSTEM: r".*:Zone\.Identifier",
    CHECKSUM: (
        r"(?i:(?:(?:md5|sha\d{0,3}|b2|b3)sums?\d{0,3}|checksums)"
        r"(?:\.(?:txt|json|tsv|csv|asc|gpg|sig|sign))?"
        r"|.*\.(?:(?:md5|sha(?:1|224|256|384|512))(?:sums?)?(?:\.txt)?|blake3|crc|crc32c?|sfv))"
        r"|CHECKSUM"
    ),
    DOWNLOAD: (
        r".*\.(?:crdownload|filepart|aria2|_COPYING_)|.*_\.gstmp"
        rf"|.*\.(?:{_DOWNLOADED})(?:{_UNFINISHED_ENDING})"
    ),
    BOOKKEEPING: (
        r"(?i:_success|(?:_common)?_metadata)|_started_\d+|_committed_(?:vacuum)?\d+"
        rf"|.*_\$folder\$|_orc_acid_version|{ICEBERG_METADATA}"
    ),
    # Flink's older sinks. Its present one hides what is unfinished behind a dot.
    UNCOMMITTED: rf"_?part-.*\.(?:in-progress|pending|valid-length)|{_HIVE_TEMPORARY}",
    CACHE: rf"(?=.*\.lock$)(?:.*_)?{_BUILD}(?:_builder|\.incomplete_info)?\.lock",
}
_FOLDER_NAMES = {
    METADATA: r"\..*",
    SYSTEM: r"__MACOSX|__pycache__|lost\+found|\$RECYCLE\.BIN|System Volume Information",
    # Safari's.
    DOWNLOAD: rf".*\.(?:{_DOWNLOADED})\.download",
    BOOKKEEPING: r"_spark_metadata|_delta_log",
    UNCOMMITTED: (
        r"_temporary|_impala_insert_staging|__magic(?:_job-.+)?|beam-temp-.*-[0-9a-f]{32}"
        rf"|{_HIVE_TEMPORARY}"
    ),
    CACHE: rf"{_BUILD}\.incomplete",
}


class _Names:
    """One expression with a group for each reason, so that a name is scanned once."""

    def __init__(self, patterns: dict[Reason, str]) -> None:
        self._reasons = list(patterns)
        groups = "|".join(f"({pattern})" for pattern in patterns.values())
        self._match = re.compile(groups, re.DOTALL).fullmatch

    def reason(self, name: str) -> Reason | None:
        found = self._match(name)
        return self._reasons[found.lastindex - 1] if found and found.lastindex else None


file_reason = _Names(_FILE_NAMES).reason
folder_reason = _Names(_FOLDER_NAMES).reason


def finished_name(download: str) -> str:
    """What an unfinished download would have been called."""
    return re.sub(rf"(?:{_UNFINISHED_ENDING})$", "", download.rstrip("/"))
