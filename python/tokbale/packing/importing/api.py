"""`tokbale.import_tokens`."""

from collections.abc import Sequence
from typing import Any

from tokbale import _native
from tokbale.data.bale import Bale, bale_of
from tokbale.data.documents import Documents, store_of
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError, file_errors
from tokbale.format.manifest import Manifest, TokenizerEntry
from tokbale.format.names import TRAIN
from tokbale.packing.fresh import FreshBale
from tokbale.packing.importing.finding import TokenFinder
from tokbale.packing.importing.gathering import Gatherer
from tokbale.packing.importing.options import ID_FIELDS, ImportOptions
from tokbale.packing.importing.run import Importer
from tokbale.packing.importing.splits import splits_of
from tokbale.packing.options import checked_settings
from tokbale.packing.writer import Tokenization
from tokbale.sources.finding import Finder
from tokbale.sources.walking import Walker
from tokbale.storage.output import output_at
from tokbale.support.files import StrPath
from tokbale.support.options import checked
from tokbale.support.spelling import suggests_keywords
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer import markers, stored
from tokbale.tokenizer.comparing import Compared, difference
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import AUTO, Choice


@suggests_keywords
def import_tokens(
    sources: Any,
    out: StrPath,
    *,
    tokenizer: Any = None,
    format: str | None = None,
    bos: Choice = AUTO,
    eos: Choice = AUTO,
    pad: Choice = AUTO,
    dtype: str | None = None,
    field: str | Sequence[str] = ID_FIELDS,
    threads: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Bale:
    """Make a bale in the folder or URL `out` from text that is tokenized already.

    `tokenizer` is the one that made the ids. A source is a file, folder or glob of tokens or of
    records with ids, a `datasets` data set, or a `Documents`; `sources` is one or a list.
    `docs/importing.md` describes each.
    """
    options = checked(ImportOptions, locals())
    given = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not given:
        raise ArgumentError("there are no sources")
    fresh = FreshBale(output_at(out), options.overwrite, Reporter(options.quiet))
    with file_errors(fresh.folder.path):
        fresh.folder.bale_files()
        documents = [each for each in given if isinstance(each, Documents)]
        tokenization = _tokenization(options, documents, fresh)
        fresh.reporter.say(f"markers: {tokenization.entry.markers.described(tokenization.ids)}")
        reading = {
            "field": options.field,
            # Only a field that is kept comes with its list.
            "keep": [*options.field, *_native.SIDE_FIELDS],
            "format": options.format if options.format in ("json", "jsonl") else None,
        }
        settings = checked_settings(reading)
        say, fields = fresh.reporter.say, _native.Recipe(settings).fields
        token_finder = TokenFinder(options.format, Walker(fresh.folder.path), say)
        record_finder = Finder(fields, say, fresh.folder.path, {}, takes_splits=True)
        found = Gatherer(options, tokenization, settings, token_finder, record_finder).gather(given)
        splits = splits_of(found)
    if set(splits) != {TRAIN}:
        counts = (f"{plural(splits.count(it), 'file')} for {it}" for it in dict.fromkeys(splits))
        say(f"by their names: {', '.join(counts)}")

    def may_be_same(old: Manifest) -> bool:
        return old.made_by == "import" and list(old.sources) == [it.entry for it in found]

    threads = options.threads or _native.usable_cores()
    importer = Importer(
        list(zip(splits, found, strict=True)), tokenization, settings, threads, fresh
    )
    return bale_of(fresh.make("imported into", importer.stage, may_be_same))


def _tokenization(
    options: ImportOptions, documents: list[Documents], fresh: FreshBale
) -> Tokenization:
    stores = [store_of(each) for each in documents]
    bales = [store.bale for store in stores if store.bale]
    if options.tokenizer is None and not bales:
        raise ArgumentError("give the --tokenizer that made the ids")
    engine = Engine(
        stored.found_in(bales[0]) if options.tokenizer is None else find(options.tokenizer)
    )
    for bale in bales:
        fresh.check_apart_from(bale)
        if found := difference(Compared.of_bale(bale), Compared.of_engine(engine)):
            raise ArgumentError(
                f"{bale.folder.path} and {engine.file.name} differ in tokenizer: {found}"
            )

    choices = {"bos": options.bos, "eos": options.eos, "pad": options.pad}
    owns = [_markers_of(store, engine) for store in stores]
    for role in choices:
        named = list(dict.fromkeys(own[role] for own in owns if own[role] is not AUTO))
        if choices[role] is not AUTO or not named:
            continue
        if len(named) > 1 and role != "pad":
            raise ArgumentError(f"the documents differ in their {role}: {named}. Choose {role}=")
        choices[role] = named[0]
    # The ids are made already, so there is nothing to advise about a chat marker as EOS.
    chosen = markers.choose(engine, **choices, warns_of_chat_eos=False)
    entry = TokenizerEntry(engine.file.name, None, chosen, engine.sha256)
    has_markers = chosen.bos is not None or chosen.eos is not None
    is_chat = not has_markers and any(bale.manifest.settings.chat for bale in bales)
    tokenizer_files = stored.files_of(engine, chosen, is_chat=is_chat)
    return Tokenization(entry, tokenizer_files, markers.ids_of(chosen, engine), engine.vocab_size)


def _markers_of(store: DocumentStore, engine: Engine) -> dict[str, Choice]:
    """Documents keep their own, unless others are asked for. Arrays need not have named theirs."""

    def token(id: int | None) -> Choice:
        if id is None:
            return None if store.bale else AUTO
        return engine.vocabulary.token_of(id) or AUTO

    pad = store.bale.manifest.tokenizer.markers.pad if store.bale else AUTO
    return {"bos": token(store.ids.bos), "eos": token(store.ids.eos), "pad": pad}
