"""How finished shards become a bale, whatever has made them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from tokbale import _native
from tokbale.format import codec, manifest, names
from tokbale.format.fingerprint import fingerprint
from tokbale.format.manifest import (
    FileEntry,
    Manifest,
    ShardEntry,
    SourceEntry,
    SplitEntry,
    TokenizerEntry,
)
from tokbale.format.settings import PackSettings
from tokbale.format.values import IdFormat, ListedShard
from tokbale.storage.bale_folder import BaleFolder
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale


class Tokenization(NamedTuple):
    """What the ids of a bale mean."""

    entry: TokenizerEntry
    # The content of `tokenizer.json` and of what lies beside it, by name.
    files: Mapping[str, bytes]
    ids: IdFormat
    vocab_size: int


class Account(NamedTuple):
    """Where the documents came from, and what became of those that are not in the bale."""

    settings: PackSettings
    sources: Sequence[SourceEntry]
    read: int
    dropped: Mapping[str, int]
    skipped: list[str]
    dropped_reasoning: int = 0


class BaleWriter:
    def __init__(
        self, folder: BaleFolder, tokenization: Tokenization, split_names: Iterable[str]
    ) -> None:
        self._folder, self._tokenization = folder, tokenization
        self._shards: dict[str, list[ShardEntry]] = {split: [] for split in split_names}
        self._text_bytes = dict.fromkeys(self._shards, 0)
        self._moves: list[Move] = []
        self._files = {
            name: FileEntry(len(content), _native.blake3(content))
            for name, content in tokenization.files.items()
        }

    def add_shard(self, split: str, shard: ListedShard, text_bytes: int, line_offset: int) -> None:
        """Puts a shard that lies in the work folder at the end of `split`."""
        number = len(self._shards[split])
        tag = names.shard_tag({kind: file.hash for kind, file in shard.files.items()})
        file_names = {}
        for kind, file in shard.files.items():
            file_names[kind] = name = names.shard_file(split, number, tag, kind)
            self._files[name] = FileEntry(file.bytes, file.hash)
            self._moves.append(Move(file.name, name))
        self._shards[split].append(
            ShardEntry(shard.documents, shard.tokens, shard.documents_hash, file_names, line_offset)
        )
        self._text_bytes[split] += text_bytes

    def manifest(self, account: Account) -> Manifest:
        """That of the shards so far. Its checksum is blank until it is committed."""
        splits = {
            split: SplitEntry(
                documents=sum(shard.documents for shard in shards),
                tokens=sum(shard.tokens for shard in shards),
                text_bytes=self._text_bytes[split],
                shards=shards,
            )
            for split, shards in self._shards.items()
        }
        ids = self._tokenization.ids
        draft = Manifest(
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
            settings=account.settings,
            read=account.read,
            dropped=dict(sorted(account.dropped.items())),
            skipped=account.skipped,
            dropped_reasoning=account.dropped_reasoning or UNSET,
            text_bytes=sum(self._text_bytes.values()),
            sources=account.sources,
            splits=splits,
            files=self._files,
        )
        return replace(draft, fingerprint=fingerprint(draft))

    def encoded(self, manifest: Manifest) -> tuple[bytes, StoredBale]:
        """The manifest's bytes, and the bale as a reader will find it once they are committed."""
        text = codec.encode(manifest)
        path = self._folder.path / names.MANIFEST
        return text, StoredBale(self._folder, codec.decode_bale(text, path))

    def commit(self, manifest_text: bytes) -> None:
        self._folder.commit(manifest_text, self._moves, self._tokenization.files)
