"""`tokbale.merge`."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count

from msgspec import UNSET
from msgspec.structs import replace

from tokbale.data.bale import Bale, bale_of
from tokbale.errors import ArgumentError, warn
from tokbale.format import columns, identities
from tokbale.format.manifest import BenchmarkEntry, Manifest
from tokbale.format.settings import NGRAM
from tokbale.format.values import ListedFile, ListedShard
from tokbale.packing import upgrading
from tokbale.packing.fresh import FreshBale
from tokbale.packing.originals import copy_files, opened
from tokbale.packing.writer import Account, BaleWriter, Draft, Tokenization
from tokbale.storage.output import output_at
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import StrPath
from tokbale.support.terminal import Reporter, some
from tokbale.tokenizer.comparing import Compared, difference


def merge(
    bales: Sequence[Bale | StrPath], out: StrPath, *, overwrite: bool = False, quiet: bool = False
) -> Bale:
    """Join bales split by split, in the order given, into a new one in the folder or URL `out`.

    They must agree in tokenizer, BOS and EOS. Shards are linked or cloned where the file system
    can. Nothing is deduplicated. Another bale in `out` is refused, unless `overwrite` is set.
    """
    if not isinstance(bales, list | tuple) or not bales:
        raise ArgumentError(f"merge takes a list of bales or their folders, not {bales!r:.60}")
    originals = [opened(bale) for bale in bales]
    fresh = FreshBale(output_at(out), overwrite, Reporter(quiet))
    for number, original in enumerate(originals):
        fresh.check_apart_from(original)
        _check_agrees(original, originals[:number])
    _warn_of_unshared_benchmarks(originals)
    merged = fresh.make(
        "merged into", _Merger(originals, fresh).stage, lambda old: old.made_by == "merge"
    )
    fresh.reporter.say(
        "  merge does not deduplicate: a document that is in several of the bales is there as "
        "often, even in different splits"
    )
    return bale_of(merged)


def _check_agrees(bale: StoredBale, earlier: list[StoredBale]) -> None:
    if not earlier:
        return
    one, other = earlier[0].manifest, bale.manifest
    both = f"{earlier[0].folder.path} and {bale.folder.path}"
    if found := difference(Compared.of_bale(earlier[0]), Compared.of_bale(bale)):
        raise ArgumentError(f"{both} differ in tokenizer: {found}")
    markers = " against ".join(each.tokenizer.markers.described(each.ids) for each in (one, other))
    if (one.bos, one.eos) != (other.bos, other.eos):
        raise ArgumentError(f"{both} differ in markers: {markers}")
    if one.side_kinds != other.side_kinds:
        raise ArgumentError(
            f"{both} hold different things: {_contents(one)} and {_contents(other)}. "
            "Keep them apart, and use tokbale.mix to train on both"
        )
    before = columns.fitting_types(each.manifest for each in earlier)
    for name, types in columns.fitting_types([other]).items():
        if not columns.narrow(dict(before), name, types):
            raise ArgumentError(
                f"the column {name!r} is {types[0]} in {bale.folder.path}, "
                f"and {before[name][0]} in the bales before it"
            )
    if one.pad != other.pad:
        warn(f"{both} differ in their pad token, and the first one's is kept: {markers}")
    if one.settings.chat_template != other.settings.chat_template:
        warn(f"{both} were not made with the same chat template. The first one's is kept")


def _contents(manifest: Manifest) -> str:
    if manifest.is_paired:
        return "preference pairs"
    return "documents with a loss mask" if manifest.is_masked else "plain text"


class _Merger:
    def __init__(self, originals: list[StoredBale], fresh: FreshBale) -> None:
        self._originals, self._folder, self._reporter = originals, fresh.folder, fresh.reporter
        manifests = [original.manifest for original in originals]
        self._split_names = list(dict.fromkeys(name for each in manifests for name in each.splits))
        self._columns = list(
            dict.fromkeys(name for each in manifests for name in each.columns or ())
        )
        self._has_other_settings = not all(
            _has_same_settings(each, manifests[0]) for each in manifests
        )
        self._has_keys = not self._has_other_settings and all(
            each.keys is not UNSET for each in manifests
        )
        self._staged_names = (f"{number:06}.merged" for number in count())

    def stage(self, needs_files: bool) -> Draft:
        writer = BaleWriter(self._folder, Tokenization.of(self._originals[0]), self._split_names)
        source_offset = 0
        for number, original in enumerate(self._originals):
            files = self._add(original, number, source_offset, writer)
            if needs_files:
                self._link_or_copy(original, files)
            source_offset += len(original.manifest.sources)
        manifest = writer.manifest(self._account())
        merged = replace(
            manifest,
            made_by="merge",
            has_other_settings=self._has_other_settings or UNSET,
            columns=self._columns or UNSET,
            keys=manifest.keys if self._has_keys else UNSET,
        )
        return writer.draft(merged)

    def _add(
        self, original: StoredBale, number: int, source_offset: int, writer: BaleWriter
    ) -> dict[str, ListedFile]:
        """Gives the original's files that the work folder is to take, by their names there."""
        manifest = original.manifest
        to_take: dict[str, ListedFile] = {}

        def staged(file: ListedFile) -> ListedFile:
            if file.name not in manifest.files:
                # These are the block hashes of a format 1 shard, which lie in the work folder.
                return file
            name = next(self._staged_names)
            to_take[name] = file
            return replace(file, name=name)

        listed = self._listed_shards(original, number)
        for name, split in manifest.splits.items():
            writer.add_text_bytes(name, split.text_bytes)
            for entry, shard in zip(split.shards, listed, strict=False):
                files = {kind: staged(file) for kind, file in shard.files.items()}
                moved = replace(
                    shard, files=files, source_offset=shard.source_offset + source_offset
                )
                writer.add_shard(name, moved, entry.line_offset)
        for keys in (manifest.keys or ()) if self._has_keys else ():
            file, offset = staged(manifest.listed_file(keys.name)), keys.source_offset or 0
            writer.add_keys(file, keys.holdout, keys.line_offset, offset + source_offset)
        return to_take

    def _link_or_copy(self, original: StoredBale, files: dict[str, ListedFile]) -> None:
        work = self._folder.work
        original.check_sizes()
        to_copy = {
            name: file
            for name, file in files.items()
            if not work.link(original.folder, file.name, name)
        }
        copy_files(original, to_copy, work, self._reporter)

    def _listed_shards(self, original: StoredBale, number: int) -> Iterator[ListedShard]:
        manifest = original.manifest
        if manifest.format_version == 1:
            return iter(upgrading.rehashed(original, self._folder.work, number, self._reporter))
        return (manifest.listed_shard(shard, shard.files) for shard in manifest.shards)

    def _account(self) -> Account:
        """It has the first bale's settings, with the holdouts of any and the benchmarks of all."""
        holdouts: list[list[str]] = []
        accounts = []
        for original in self._originals:
            account = Account.of(original.manifest)
            own = account.settings.holdout
            holdouts += [splits for splits in own if splits not in holdouts]
            sources = [
                each
                if each.holdout is None
                else replace(each, holdout=holdouts.index(own[each.holdout]))
                for each in account.sources
            ]
            accounts.append(account._replace(sources=sources))
        whole = reduce(Account.followed_by, accounts)
        shared = _shared_benchmarks(self._originals)
        settings = replace(
            whole.settings,
            holdout=holdouts,
            decontaminate=[entry.digest for entry in shared],
            ngram=whole.settings.ngram if shared else NGRAM,
        )
        return whole._replace(settings=settings, benchmarks=shared)


def _shared_benchmarks(originals: Sequence[StoredBale]) -> list[BenchmarkEntry]:
    """The benchmarks against which all the bales were checked, with the same `--ngram`."""
    settings = [original.manifest.settings for original in originals]
    if len({each.ngram for each in settings}) > 1:
        return []
    entries = originals[0].manifest.benchmarks or ()
    return [it for it in entries if all(it.digest in each.decontaminate for each in settings)]


def _warn_of_unshared_benchmarks(originals: Sequence[StoredBale]) -> None:
    shared = {entry.digest for entry in _shared_benchmarks(originals)}
    names = {
        it.digest: it.name for original in originals for it in original.manifest.benchmarks or ()
    }
    if unshared := [name for digest, name in names.items() if digest not in shared]:
        warn(
            f"not all of the bales were checked against {some(unshared)} with the same --ngram, "
            "so the merged one may be contaminated. Check it with `tokbale search --from`"
        )


def _has_same_settings(manifest: Manifest, first: Manifest) -> bool:
    settings = manifest.settings
    if not settings.transform:
        # Without a transform, a cache_key is only about the sources, which differ anyway.
        settings = replace(settings, cache_key=first.settings.cache_key)
    is_alike = identities.of_settings(settings) == identities.of_settings(first.settings)
    return is_alike and not manifest.has_other_settings
