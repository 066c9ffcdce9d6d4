"""Cuts the sources into units of work, by their sizes and the settings alone."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tokbale import _native
from tokbale.packing.options import Settings
from tokbale.sources.base import LocalFile, Source

_LEAST_UNIT_BYTES = 64 << 20
_MOST_UNIT_BYTES = 4 << 30
# Units grow with the corpus until there are about this many, to keep the manifest small.
_UNITS = 1024
# What opening a file costs, as if it were bytes.
_LEAST_LOCAL_BYTES, _LEAST_REMOTE_BYTES = 16 << 10, 1 << 20
_COMPRESSED = (".gz", ".zst", ".zstd", ".xz", ".bz2", ".parquet")
_USUAL_COMPRESSION = 4


class Segment(NamedTuple):
    """A whole source, or with `end` a run of whole lines of a JSONL file."""

    source: int
    start: int = 0
    end: int | None = None


class Plan:
    def __init__(self, sources: Sequence[Source], settings: Settings) -> None:
        self.sources, self.settings = sources, settings
        self._reading = settings.reading()
        total = sum(source.size or 0 for source in sources)
        fitting = min(max(1 << (total // _UNITS).bit_length(), _LEAST_UNIT_BYTES), _MOST_UNIT_BYTES)
        self.unit_bytes = settings.unit_bytes or fitting
        self.units = list(self._cut())

    def _weight(self, source: Source) -> int:
        """About how much text it holds. One of unknown size gets a unit to itself."""
        if source.size is None:
            return self.unit_bytes + 1
        size = source.size * (
            _USUAL_COMPRESSION if source.name.lower().endswith(_COMPRESSED) else 1
        )
        return max(
            size, _LEAST_LOCAL_BYTES if isinstance(source, LocalFile) else _LEAST_REMOTE_BYTES
        )

    def _cut(self) -> Iterator[list[Segment]]:
        group: list[Segment] = []
        filled = 0
        for number, source in enumerate(self.sources):
            weight = self._weight(source)
            if group and (
                filled + weight > self.unit_bytes or self.holdout_of(group) != source.holdout
            ):
                yield group
                group, filled = [], 0
            pieces = -(-(source.size or 0) // self.unit_bytes)
            starts = self._line_starts(number, pieces) if pieces > 1 and source.path else []
            if starts:
                for start, end in zip([0, *starts], [*starts, source.size], strict=True):
                    yield [Segment(number, start, end)]
            else:
                group.append(Segment(number))
                filled += weight
        if group:
            yield group

    def _line_starts(self, source: int, pieces: int) -> list[int]:
        return _native.line_starts(
            json.dumps(self.segment(Segment(source))), json.dumps(self._reading), pieces
        )

    def holdout_of(self, unit: Sequence[Segment]) -> int | None:
        return self.sources[unit[0].source].holdout

    def size_of(self, segment: Segment) -> int | None:
        return (
            self.sources[segment.source].size
            if segment.end is None
            else segment.end - segment.start
        )

    def segment(self, segment: Segment) -> dict[str, Any]:
        """As the extension takes it."""
        source = self.sources[segment.source]
        # Parquet and Arrow files are known by their content, whatever `--format` says of the rest.
        format = source.format or ("jsonl" if segment.end is not None else self.settings.format)
        return {**segment._asdict(), "name": source.name, "path": source.path, "format": format}

    def unit(self, index: int, finished_parts: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
        """What is left of a unit after the parts with those receipts, as the extension takes it."""
        segments, resume = self.units[index], None
        if finished_parts:
            last = finished_parts[-1]["inputs"][-1]
            resume = None if last["complete"] else last
            segments = [
                segment
                for segment in segments
                if segment.source >= last["source"] + last["complete"]
            ]
        return {
            "index": index,
            "holdout": self.holdout_of(segments),
            "segments": [self.segment(segment) for segment in segments],
            "first_part": len(finished_parts),
            "resume": resume,
        }

    def job(self, **fields: Any) -> dict[str, Any]:
        """A job for the extension, still without its units and threads."""
        return {
            "reading": self._reading,
            "selection": self.settings.selection(),
            "markers": {},
            "dtype": "uint16",
            "transform": self.settings.transform,
            "skip_errors": self.settings.on_error == "skip",
            # A unit cut to size must not roll over for its last few lines.
            "part_bytes": self.unit_bytes + self._reading["block_bytes"],
            **fields,
        }
