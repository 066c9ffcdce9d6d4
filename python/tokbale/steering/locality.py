"""How much of its remote bales an order keeps in use at once, and a warning if that is too much."""

from collections.abc import Iterator

from tokbale import _native
from tokbale.data.choices import Listed, Shuffled, Stepped
from tokbale.data.mixing import ServableMixture
from tokbale.data.servable import Servable
from tokbale.data.servable_rows import Leaf, ServableRows
from tokbale.data.stores import DocumentStore
from tokbale.data.views import ViewStore
from tokbale.errors import warn
from tokbale.steering.course import Course
from tokbale.storage.remote.downloads import ranks_on_this_machine
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.support.terminal import short

# Rows in runs shorter than this share their blocks with other runs more than with their own.
_LEAST_RUN_BYTES = 2 * _native.HASH_BLOCK_BYTES
# A run seldom starts where a file of the cache does.
_ROOM_AROUND_A_RUN = 4 * _native.HASH_BLOCK_BYTES


def remote_folders(rows: Servable) -> Iterator[RemoteFolder]:
    for leaf in rows.leaves if isinstance(rows, ServableRows) else ():
        bale = leaf.documents.bale
        if bale and isinstance(bale.folder, RemoteFolder):
            yield bale.folder


def warn_of_repeated_downloads(course: Course, world_size: int) -> None:
    step_rows = course.history.changes[-1].size
    for leg, track in zip(course.legs, course.history.tracks, strict=False):
        if not (folders := list(remote_folders(leg.servable))):
            continue
        window = track.window or 1
        if len(leg.members) == 1 and window % step_rows == 0:
            # Each block goes to one rank.
            window = window * min(ranks_on_this_machine(), world_size) // world_size
        block = None if track.seed is None else track.block or 1
        in_use: dict[DocumentStore, tuple[int, str]] = {}
        for member in leg.members.values():
            in_use.update(_in_use(member, block, window))
        needed, cache_bytes = sum(size for size, _ in in_use.values()), folders[0].cache_bytes
        if needed > cache_bytes:
            store, (_, remedy) = max(in_use.items(), key=lambda item: item[1])
            warn(
                f"{store.label} will be downloaded many times over: this order keeps "
                f"{short(needed, 'B')} in use, and cache_bytes is {short(cache_bytes, 'B')}. "
                f"{remedy}, raise cache_bytes, or copy the bale to this machine"
            )


def _in_use(
    rows: Servable, block: int | None, window: int
) -> Iterator[tuple[DocumentStore, tuple[int, str]]]:
    """Each remote store, with the bytes that it has in use and advice on making them fewer.

    `block` is None for rows that are not shuffled.
    """
    if isinstance(rows, ServableMixture):
        # One shuffle after another keeps together only what both do.
        own = rows.block or 1
        inner = min(block or own, own), max(window, rows.window or 1)
        for member in rows.members.values():
            yield from _in_use(member, *inner)
    elif isinstance(rows, ServableRows) and any(remote_folders(rows)):
        [leaf] = rows.leaves
        yield leaf.documents, _of_layout(leaf, len(rows), block, window)


def _of_layout(leaf: Leaf, rows: int, block: int | None, window: int) -> tuple[int, str]:
    store = leaf.documents
    choices = list(_choices(store))
    # The documents that a view leaves out share blocks with those that it keeps.
    is_slice = all(isinstance(it, Stepped) and abs(it.indices.step) == 1 for it in choices)
    size = (store if is_slice else store.whole).tokens * (store.dtype.itemsize + store.is_masked)
    if any(
        isinstance(it, Shuffled) or (isinstance(it, Listed) and not _rises(it)) for it in choices
    ):
        return min(size, len(store) * _ROOM_AROUND_A_RUN), "Keep the documents in their order"
    if leaf.settings.layout == "best-fit":
        run = size * _native.BEST_FIT_RUN // max(len(store), _native.BEST_FIT_RUN)
        return (run if block is None else size), "Choose the stream or padded layout"
    if block is None:
        return 0, ""
    run = block * size // max(rows, 1)
    if run < _LEAST_RUN_BYTES:
        advice = "Shuffle with shuffle_block=256 and shuffle_window=512"
        return min(size, rows * _ROOM_AROUND_A_RUN), advice
    return min(size, window * (run + _ROOM_AROUND_A_RUN)), "Lower shuffle_window or shuffle_block"


def _choices(store: DocumentStore) -> Iterator[object]:
    while isinstance(store, ViewStore):
        yield store.choice
        store = store.parent


def _rises(choice: Listed) -> bool:
    return bool((choice.indices[1:] >= choice.indices[:-1]).all())
