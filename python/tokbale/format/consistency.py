"""What a manifest must satisfy beyond its types. Nothing here reads another file."""

from collections.abc import Iterable, Iterator

from tokbale import _native
from tokbale.format import columns, names
from tokbale.format.fingerprint import fingerprint
from tokbale.format.manifest import SIDE_KINDS, Manifest, ShardEntry
from tokbale.format.values import ID_BYTES, Dtype

OFFSET_BYTES, ORIGIN_BYTES, _PAIR_BYTES = 8, 16, 8
_BLOCK_HASH_BYTES = 32


def problems(manifest: Manifest) -> Iterator[str]:
    """How a manifest contradicts itself. Take only the first: later checks rely on earlier ones."""
    yield from split_name_problems(manifest.splits)
    yield from _file_name_problems(manifest)
    markers = {"bos": manifest.bos, "eos": manifest.eos, "pad": manifest.pad}
    yield from id_problems(manifest.dtype, manifest.vocab_size, markers)
    yield from _side_file_problems(manifest)
    for shard in manifest.shards:
        yield from _shard_problems(manifest, shard)
    yield from _column_problems(manifest)
    yield from _growth_problems(manifest)
    yield from _account_problems(manifest)
    if manifest.fingerprint != fingerprint(manifest):
        yield "the fingerprint is not that of the shards"


def split_name_problems(splits: Iterable[str]) -> Iterator[str]:
    for name in splits:
        if not names.is_split_name(name):
            yield f"the split {name!r:.80} has no plain name"


def id_problems(dtype: Dtype, vocab_size: int, markers: dict[str, int | None]) -> Iterator[str]:
    if vocab_size > 256 ** ID_BYTES[dtype]:
        yield f"a vocabulary of {vocab_size} does not fit {dtype}"
    for role, id in markers.items():
        if id is not None and id >= vocab_size:
            yield f"the {role} id {id} is outside a vocabulary of {vocab_size}"


def _file_name_problems(manifest: Manifest) -> Iterator[str]:
    for name in manifest.files:
        if not names.is_plain_file_name(name):
            yield f"the file {name!r:.80} has no plain name"
    if names.TOKENIZER not in manifest.files:
        yield f"it does not list {names.TOKENIZER}"


def _side_file_problems(manifest: Manifest) -> Iterator[str]:
    if manifest.format_version == 1:
        return
    shards = list(manifest.shards)
    for kind in SIDE_KINDS:
        if 0 < (count := sum(kind in shard.files for shard in shards)) < len(shards):
            yield f"only {count} of its {len(shards)} shards have a file of {kind}"
    if manifest.is_paired and not manifest.is_masked:
        yield "its shards have pairs, but no mask"


def _shard_problems(manifest: Manifest, shard: ShardEntry) -> Iterator[str]:
    sizes = {}
    for kind, name in shard.files.items():
        if name not in manifest.files:
            yield f"a shard names the file {name!r:.80}, which is not among the bale's files"
        # Serving a bale without a side file such as a loss mask would train on the wrong tokens.
        if manifest.format_version > 1 and kind not in names.SHARD_EXTENSIONS:
            yield f"{name} holds {kind!r:.40}, which this tokbale does not know. Upgrade tokbale"
        sizes[kind] = manifest.files[name].bytes

    expected = {
        "tokens": shard.tokens * ID_BYTES[manifest.dtype],
        "offsets": (shard.documents + 1) * OFFSET_BYTES,
        "origins": shard.documents * ORIGIN_BYTES,
    }
    if manifest.is_masked:
        expected["mask"] = shard.tokens
    if manifest.is_paired:
        expected["pairs"] = shard.documents * _PAIR_BYTES
    if manifest.format_version > 1:
        if shard.columns or "columns" in sizes:
            expected["columns"] = sum(column.bytes for column in shard.columns or ())
        hashed_sizes = [size for kind, size in sizes.items() if kind != "hashes"]
        blocks = sum(-(-size // _native.HASH_BLOCK_BYTES) for size in hashed_sizes)
        expected["hashes"] = blocks * _BLOCK_HASH_BYTES
    for kind, size in expected.items():
        if kind not in sizes:
            yield f"a shard has no file of {kind}"
        if sizes[kind] != size:
            yield f"it gives {shard.files[kind]} {sizes[kind]} bytes where the counts need {size}"


def _column_problems(manifest: Manifest) -> Iterator[str]:
    for name, types in columns.fitting_types([manifest]).items():
        if name not in (manifest.columns or ()):
            yield f"a shard has the column {name!r:.80}, which is not among the bale's columns"
        if not types:
            yield f"the shards give the column {name!r:.80} different types"


def _growth_problems(manifest: Manifest) -> Iterator[str]:
    """An earlier version is checked whole only when it is opened."""
    for keys in manifest.keys or ():
        if keys.name not in manifest.files:
            yield f"it has keys in {keys.name!r:.80}, which is not among the bale's files"
        if keys.holdout is not None and keys.holdout >= len(manifest.settings.holdout):
            yield f"{keys.name} belongs to a holdout that the settings do not have"
    for version in manifest.earlier or ():
        if not version.splits.keys() <= manifest.splits.keys():
            yield "an earlier version has a split that the bale lacks"


def _account_problems(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest.splits.items():
        documents = sum(shard.documents for shard in split.shards)
        tokens = sum(shard.tokens for shard in split.shards)
        if (split.documents, split.tokens) != (documents, tokens):
            yield f"the counts of the split {name} are not the sum of its shards'"
    written, dropped = manifest.documents, sum(manifest.dropped.values())
    if manifest.read != written + dropped:
        yield f"{manifest.read} documents were read, but {written} written and {dropped} dropped"
    if names.TRAIN not in manifest.splits:
        yield f"it has no split {names.TRAIN}"
    if not (written and manifest.sources):
        yield "it has no documents, or no sources"
    for source in manifest.sources:
        if source.holdout is not None and source.holdout >= len(manifest.settings.holdout):
            yield f"the source {source.name} belongs to a holdout that the settings do not have"
