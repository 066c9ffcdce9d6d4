"""The steps of one append."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import ArgumentError, file_errors, warn
from tokbale.format import columns, names, versions
from tokbale.format.settings import PackSettings
from tokbale.packing import assembly, drop_log, existing, reuse, stamps, summary, upgrading
from tokbale.packing.appending import keys, recipe, repeats
from tokbale.packing.appending.held import HeldSources
from tokbale.packing.appending.recipe import Given, refusal
from tokbale.packing.appending.template import template_for
from tokbale.packing.doubts import Outcome
from tokbale.packing.executor import Executor
from tokbale.packing.inputs import sources_for
from tokbale.packing.options import RunOptions
from tokbale.packing.receipts import REPEATS, Receipt, Receipts
from tokbale.packing.reuse import PackRequest
from tokbale.packing.run import Packer
from tokbale.packing.work import Work
from tokbale.packing.writer import Account, BaleWriter, Draft, Tokenization
from tokbale.sources.base import Source
from tokbale.sources.benchmarks import Benchmarks
from tokbale.sources.finding import Finder
from tokbale.storage.output import output_at
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.support.options import checked
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer import stored
from tokbale.tokenizer.chat_template import ChatTemplate

# Work files are numbered by unit. Those for a format 1 bale's new hashes start above any unit.
_FIRST_REHASH_NUMBER = 10**9


class _Request(NamedTuple):
    """What an append would add to the bale as it is now."""

    bale: StoredBale
    settings: PackSettings
    template: ChatTemplate | None
    finder: Finder
    held: HeldSources
    # The given sources that the bale holds, by its numbers for them, and the others.
    old: dict[int, Source]
    new: list[Source]


def append(given: Given, executor_for: Callable[[RunOptions], Executor]) -> StoredBale | None:
    """The bale after the append. None if there is no bale yet, and a plain pack is to make it."""
    options = checked(RunOptions, given)
    if options.overwrite:
        raise ArgumentError("choose one of --append and --overwrite")
    drop_log.check_apart_from_inputs(options.drop_log, given)
    folder, reporter = output_at(given["out"]), Reporter(options.quiet)
    with file_errors(folder.path):
        if names.MANIFEST in folder.bale_files():
            return _Appender(given, options, executor_for(options), folder, reporter).complete()
    if given.get("tokenizer") is None and given.get("train_tokenizer") is None:
        raise ArgumentError(
            f"{folder.path}: it holds no bale to append to. To start one there, give --tokenizer"
        )
    reporter.say(f"{folder.path} holds no bale yet, so this packs the first")
    return None


class _Appender(NamedTuple):
    """One call of `append`. It examines the sources, packs any new ones, and commits."""

    given: Given
    options: RunOptions
    executor: Executor
    folder: WritableFolder
    reporter: Reporter

    def complete(self) -> StoredBale:
        # The first look takes no lock, so a bale with nothing new may be read-only.
        request = self._examine() if self.folder.is_at_rest() else None
        if request is None or request.new:
            with self.folder.claimed(f"{self.folder.path}: another pack is writing to it"):
                if self.folder.finish_commit():
                    existing.check(StoredBale.open(self.folder), thoroughly=True)
                checksum = StoredBale.open(self.folder).manifest.checksum
                if request is None or request.bale.manifest.checksum != checksum:
                    request = self._examine()
                if request.new:
                    return self._add(request)
                work = Work(self.folder, self.reporter)
                if not work.has_results():
                    work.discard()
        if recipe.names_benchmarks(self.given):
            # "Up to date" must not be said of a benchmark that the bale was never checked against.
            self._benchmarks(request, ())
        return self._up_to_date(request.bale)

    def _benchmarks(self, request: _Request, corpus: Sequence[Source]) -> Benchmarks | None:
        commits = request.finder.commits
        return recipe.benchmarks_for(request.bale, self.given, corpus, self.reporter, commits)

    def _up_to_date(self, bale: StoredBale) -> StoredBale:
        self.reporter.say(f"{self.folder.path} is up to date")
        if (log := self.options.drop_log) and not drop_log.is_of(log, bale.manifest):
            warn(f"{log} is not written, since an append logs only what it drops itself")
        return bale

    def _examine(self) -> _Request:
        bale, given = StoredBale.open(self.folder), self.given
        bale.check_sizes()
        settings = recipe.settings_for(bale, given)
        template = template_for(bale, given, recipe.given_engine(bale, given))
        holdout_numbers = recipe.holdout_numbers(bale, given)
        fields = _native.Recipe(settings).fields
        commits = Work(self.folder, self.reporter).hub_commits()
        finder = Finder(
            fields, self.reporter.say, self.folder.path, commits, lambda: bale.manifest.sources
        )
        sources = sources_for(
            finder, given["sources"], given.get("holdout"), settings, self.options.executor
        )
        for source in sources:
            if source.holdout is not None:
                source.holdout = holdout_numbers[source.holdout]
        held = HeldSources(bale, settings)
        old, new = {}, []
        for source, number in zip(sources, held.match(sources), strict=True):
            if number is None and source.holdout is not None:
                raise refusal(
                    bale,
                    f"{source.name} is a new holdout, which would have to be kept out of the "
                    "documents that are there already. Pack it all again with --overwrite",
                )
            if number is None:
                new.append(source)
            else:
                old[number] = source
        held.remember()
        if new and (passed := len(sources) - len(new)):
            self.reporter.say(f"passing over {plural(passed, 'source')} that the bale holds")
        return _Request(bale, settings, template, finder, held, old, new)

    def _add(self, request: _Request) -> StoredBale:
        bale, manifest = request.bale, request.bale.manifest
        keys.check_has_room(bale, request.settings)
        reread = keys.sources_to_reread(bale, request.old, request.held, request.finder)
        if reread:
            self.reporter.say(
                f"reading {plural(len(reread), 'source')} again, for keys that the bale lacks"
            )
        benchmarks = self._benchmarks(request, [*reread.values(), *request.new])
        packer = Packer(
            plan=keys.plan_after(
                self.folder,
                manifest,
                request.settings,
                list(reread.values()),
                request.new,
                benchmarks,
            ),
            folder=self.folder,
            work=Work(self.folder, self.reporter),
            engine=stored.engine_of(bale),
            template=request.template,
            markers=manifest.tokenizer.markers,
            transform=self.given.get("transform"),
            hub_commits=request.finder.commits,
            executor=self.executor,
            options=self.options,
            reporter=self.reporter,
        )
        plain = PackRequest.of(packer.plan, packer.markers, manifest.tokenizer.sha256)
        appending = replace(plain, appends_to=manifest.checksum)
        return packer.run(appending, partial(self._finish, request, packer, list(reread)))

    def _finish(
        self,
        request: _Request,
        packer: Packer,
        reread_numbers: list[int],
        receipts: Receipts,
        _: Tokenization,
        started: float,
    ) -> StoredBale:
        """`reread_numbers` are the bale's numbers for those of its sources that were read again."""
        bale, plan = request.bale, packer.plan
        added = [each for each in receipts if each.inputs[0].source >= plan.first_new]
        keys.check_remade(
            bale, [each for each in receipts if each.inputs[0].source < plan.first_new]
        )
        account = assembly.account_of(plan, added)
        account = account._replace(sources=account.sources[plan.first_new :])
        repeated = repeats.already_held(bale.manifest, account.sources, plan.recipe)
        if len(repeated) == len(account.sources):
            packer.work.discard()
            return self._up_to_date(bale)

        draft = self._draft(bale, packer, reread_numbers, receipts, added, account)
        manifest = draft.bale.manifest
        new_stamps = reuse.stamps_of(plan)[plan.first_new :]
        stamps.remember(manifest.checksum, [*request.held.stamps, *new_stamps])
        packer.log_drops(manifest, draft.moves, added)
        drop_log.remember(self.options.drop_log, manifest, appended_to=bale.manifest.checksum)
        draft.commit(self.folder)

        seconds, out = time.perf_counter() - started, str(self.folder.path)
        closing = summary.closing_of_append(bale.manifest, manifest, account, out, seconds)
        all_read = assembly.account_of(plan, list(receipts))
        outcome = Outcome.of_run(all_read, manifest, receipts)
        packer.report(closing, outcome)
        are_repeats = any(reason in REPEATS for reason in account.dropped)
        if manifest.documents == bale.manifest.documents and not are_repeats:
            warn(summary.nothing_packed(outcome._replace(account=account), plan.recipe))
        if not request.settings.dedup:
            repeats.warn_of(bale.manifest, account.sources, repeated)
        return draft.bale

    def _draft(
        self,
        bale: StoredBale,
        packer: Packer,
        reread_numbers: list[int],
        receipts: Receipts,
        added: Sequence[Receipt],
        account: Account,
    ) -> Draft:
        old, plan = bale.manifest, packer.plan
        assembly.check_column_types(plan, added, columns.fitting_types([old]))
        writer = BaleWriter(self.folder, Tokenization.of(bale), old.splits)
        if old.format_version == 1:
            writer.go_on_from(
                old, upgrading.rehashed(bale, self.folder.work, _FIRST_REHASH_NUMBER, self.reporter)
            )
        else:
            writer.go_on_from(old)
        assembly.add_shards(added, writer, source_offset=len(old.sources) - plan.first_new)
        new_numbers = range(len(old.sources), len(old.sources) + len(account.sources))
        assembly.add_keys(plan, list(receipts), writer, [*reread_numbers, *new_numbers])
        # The next append then looks for the benchmarks where this one has found them.
        whole = Account.of(old).followed_by(account)._replace(benchmarks=account.benchmarks)
        if plan.settings.on_error == "skip":
            # That would have packed the old sources alike, so it describes them all.
            whole = whole._replace(settings=replace(whole.settings, on_error="skip"))
        grown = writer.manifest(whole)
        earlier = list(old.earlier or ())
        if grown.fingerprint != old.fingerprint:
            earlier.append(versions.version_of(old))
        return writer.draft(replace(grown, made_by=old.made_by, earlier=earlier or UNSET))
