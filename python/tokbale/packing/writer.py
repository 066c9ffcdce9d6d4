"""How finished shards become a bale, whatever has made them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from tokbale import _native
from tokbale.format import codec, manifest, names
from tokbale.format.fingerprint import fingerprint
from tokbale.format.manifest import (
    BenchmarkEntry,
    FileEntry,
    KeysEntry,
    Manifest,
    ShardEntry,
    SourceEntry,
    SplitEntry,
    TokenizerEntry,
)
from tokbale.format.settings import PackSettings
from tokbale.format.values import IdFormat, ListedFile, ListedShard
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.tokenizer import stored


class Tokenization(NamedTuple):
    """What the ids of a bale mean."""

    entry: TokenizerEntry
    # The content of `tokenizer.json` and of what lies beside it, by name.
    files: Mapping[str, bytes]
    ids: IdFormat
    vocab_size: int

    @classmethod
    def of(cls, bale: StoredBale) -> Tokenization:
        manifest = bale.manifest
        return cls(manifest.tokenizer, stored.files_in(bale), manifest.ids, manifest.vocab_size)


class Account(NamedTuple):
    """Where the documents came from, and what became of those that are not in the bale."""

    settings: PackSettings
    sources: Sequence[SourceEntry]
    read: int
    dropped: Mapping[str, int]
    skipped: list[str]
    # None if some documents came as ids.
    text_bytes: int | None
    dropped_reasoning: int = 0
    benchmarks: Sequence[BenchmarkEntry] = ()

    @classmethod
    def of(cls, bale: Manifest) -> Account:
        counts = bale.read, bale.dropped, bale.skipped, bale.text_bytes
        return cls(
            bale.settings, bale.sources, *counts, bale.dropped_reasoning or 0, bale.benchmarks or ()
        )

    def followed_by(self, other: Account) -> Account:
        """The sum of both accounts, with this one's settings and benchmarks."""
        return Account(
            settings=self.settings,
            sources=[*self.sources, *other.sources],
            read=self.read + other.read,
            dropped=Counter(self.dropped) + Counter(other.dropped),
            skipped=[*self.skipped, *other.skipped][: _native.SKIPPED_EXAMPLES],
            text_bytes=_sum_if_known(self.text_bytes, other.text_bytes),
            dropped_reasoning=self.dropped_reasoning + other.dropped_reasoning,
            benchmarks=self.benchmarks,
        )


def _sum_if_known(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other


class Draft(NamedTuple):
    """A bale whose new files the work folder has kept."""

    manifest_text: bytes
    # As a reader will find it.
    bale: StoredBale
    moves: Sequence[Move]
    tokenizer_files: Mapping[str, bytes]
    # The files of the bale that is there now which it keeps.
    staying: frozenset[str] = frozenset()

    def commit(self, folder: WritableFolder) -> None:
        folder.commit(self.manifest_text, self.moves, self.tokenizer_files, self.staying)


class BaleWriter:
    def __init__(
        self, folder: WritableFolder, tokenization: Tokenization, split_names: Iterable[str]
    ) -> None:
        self._folder, self._tokenization = folder, tokenization
        self._shards: dict[str, list[ShardEntry]] = {split: [] for split in split_names}
        self._text_bytes: dict[str, int | None] = dict.fromkeys(self._shards, 0)
        self._keys: list[KeysEntry] = []
        self.moves: list[Move] = []
        self._staying: frozenset[str] = frozenset()
        self._files = {
            name: FileEntry(len(content), _native.blake3(content))
            for name, content in tokenization.files.items()
        }

    def go_on_from(self, old: Manifest, rehashed: Sequence[ListedShard] = ()) -> None:
        """Starts with the bale that is in the folder, whose files stay as they are.

        For format 1, `rehashed` has each of its shards as format 2 lists it.
        """
        self._staying, self._keys = frozenset(old.files), list(old.keys or ())
        if old.format_version > 1:
            self._files.update(old.files)
        coming = iter(rehashed)
        for name, split in old.splits.items():
            self._text_bytes[name] = split.text_bytes
            self._shards[name] = [
                self._with_hashes(shard, next(coming)) if rehashed else shard
                for shard in split.shards
            ]

    def _with_hashes(self, shard: ShardEntry, rehashed: ListedShard) -> ShardEntry:
        stem = shard.files["tokens"].rpartition(".")[0]
        files = {**shard.files, "hashes": f"{stem}.{names.SHARD_EXTENSIONS['hashes']}"}
        for kind, file in rehashed.files.items():
            self._files[files[kind]] = FileEntry(file.bytes, file.hash)
        self.moves.append(Move(rehashed.files["hashes"].name, files["hashes"]))
        return replace(shard, files=dict(sorted(files.items())))

    def _add_file(self, staged: ListedFile, name: str) -> str:
        self._files[name] = FileEntry(staged.bytes, staged.hash)
        self.moves.append(Move(staged.name, name))
        return name

    def add_shard(self, split: str, shard: ListedShard, line_offset: int) -> None:
        """Puts a shard that lies in the work folder at the end of `split`."""
        number = len(self._shards[split])
        tag = names.shard_tag({kind: file.hash for kind, file in shard.files.items()})
        file_names = {
            kind: self._add_file(file, names.shard_file(split, number, tag, kind))
            for kind, file in shard.files.items()
        }
        entry = ShardEntry(
            documents=shard.documents,
            tokens=shard.tokens,
            documents_hash=shard.documents_hash,
            files=file_names,
            line_offset=line_offset,
            source_offset=shard.source_offset or UNSET,
            columns=shard.columns or UNSET,
        )
        self._shards[split].append(entry)

    def add_text_bytes(self, split: str, text_bytes: int | None) -> None:
        self._text_bytes[split] = _sum_if_known(self._text_bytes[split], text_bytes)

    def add_keys(
        self, staged: ListedFile, holdout: int | None, line_offset: int, source_offset: int
    ) -> None:
        name = self._add_file(staged, names.keys_file(len(self._keys), staged.hash))
        self._keys.append(KeysEntry(name, holdout, line_offset, source_offset or UNSET))

    def manifest(self, account: Account) -> Manifest:
        """The manifest of the shards so far. Its checksum is blank until it is a draft."""
        ids, settings = self._tokenization.ids, account.settings
        blank = Manifest(
            format=manifest.FORMAT,
            format_version=manifest.VERSION,
            checksum=codec.BLANK_HASH,
            fingerprint=codec.BLANK_HASH,
            dtype=ids.dtype,
            vocab_size=self._tokenization.vocab_size,
            bos=ids.bos,
            eos=ids.eos,
            pad=ids.pad,
            tokenizer=self._tokenization.entry,
            settings=settings,
            benchmarks=list(account.benchmarks) or UNSET,
            columns=settings.keep or UNSET,
            read=account.read,
            dropped=dict(sorted(account.dropped.items())),
            skipped=account.skipped,
            dropped_reasoning=account.dropped_reasoning or UNSET,
            text_bytes=account.text_bytes,
            sources=account.sources,
            splits={
                split: SplitEntry.of(shards, self._text_bytes[split])
                for split, shards in self._shards.items()
            },
            keys=self._keys if settings.needs_keys else UNSET,
            files=self._files,
        )
        return replace(blank, fingerprint=fingerprint(blank))

    def draft(self, manifest: Manifest) -> Draft:
        text = codec.encode(manifest)
        found = codec.decode_bale(text, self._folder.path / names.MANIFEST)
        files = self._tokenization.files
        new_files = {name: files[name] for name in files if name not in self._staying}
        return Draft(text, StoredBale(self._folder, found), self.moves, new_files, self._staying)
