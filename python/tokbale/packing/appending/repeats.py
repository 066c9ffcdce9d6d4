"""New sources that turn out to be in the bale already. For a stream, only packing shows that."""

from collections.abc import Sequence

from tokbale import _native
from tokbale.errors import warn
from tokbale.format.manifest import Manifest, SourceEntry
from tokbale.packing.job import Extent
from tokbale.packing.reuse import Input
from tokbale.support.terminal import some


def already_held(old: Manifest, read: Sequence[SourceEntry], recipe: _native.Recipe) -> list[str]:
    """The names of those in `read` whose content is certainly that of a source of `old`."""

    def content(entry: SourceEntry) -> tuple[object, ...]:
        return *map(Extent.of, entry.segments), *Input.of(entry, recipe).partition

    # A holdout with a limit has left documents that are not in the bale.
    whole = [entry for entry in old.sources if entry.holdout is None or not recipe.has_limits]
    known = {content(entry) for entry in whole if entry.segments}
    return [entry.name for entry in read if content(entry) in known]


def warn_of(old: Manifest, read: Sequence[SourceEntry], repeated: Sequence[str]) -> None:
    """Of the sources that `already_held` gave, and of those that only look like copies."""
    if repeated:
        warn(f"the bale held the content of {some(repeated)} already, and now has it twice")
    by_length = {_length(entry): entry for entry in old.sources if entry.segments}
    for entry in read:
        like = by_length.get(_length(entry))
        # A file that was divided among units has hashes of its parts, and none of the whole.
        if like and len(like.segments) != len(entry.segments) and entry.segments:
            warn(
                f"{entry.name} has as many bytes and lines as the bale's source {like.name}. "
                "If it is a copy of that, the bale now has its documents twice"
            )


def _length(entry: SourceEntry) -> tuple[int, int]:
    return sum(read.bytes for read in entry.segments), sum(read.lines for read in entry.segments)
