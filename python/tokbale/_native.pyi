"""The Rust extension. Arrays are one-dimensional and contiguous unless said."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from tokbale.format.settings import PackSettings
from tokbale.format.values import ColumnType, IdFormat, ListedFile, ListedShard
from tokbale.packing.importing.pieces import TokenFile
from tokbale.packing.job import DropLog, Job, KeyFile, KeyRun, Progress, Segment
from tokbale.sources.arrow_columns import Tree
from tokbale.sources.base import Source
from tokbale.sources.opening import SourceOpener

_Bytes: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int64]
_Path: TypeAlias = str | PathLike[str]
# Gives the ids of each text, or the reason why it has none. See `Engine.encode_slowly`.
_ForeignTokenizer: TypeAlias = Callable[[list[str], bool, bool], list[list[int] | str]]
# Takes a context's JSON. Gives whether it rendered, and the text or the cause.
_Sandbox: TypeAlias = Callable[[str], tuple[bool, str]]

__all__ = [
    "BEST_FIT_RUN",
    "DEFAULT_TEMPLATE_DATE",
    "HASH_BLOCK_BYTES",
    "MAX_RECORD_BYTES",
    "PARTIAL_SUFFIX",
    "RECEIPT_SUFFIX",
    "SIDE_FIELDS",
    "SKIPPED_EXAMPLES",
    "SURVEY_SUFFIX",
    "Access",
    "BenchmarkTexts",
    "Benchmarks",
    "Collation",
    "Columns",
    "Condition",
    "Control",
    "Documents",
    "Download",
    "Encoding",
    "Import",
    "Lock",
    "Lookahead",
    "Order",
    "Overlap",
    "Phrase",
    "Pipeline",
    "Query",
    "RangeJoin",
    "Recipe",
    "Repeats",
    "Sample",
    "Scattered",
    "Search",
    "Spellings",
    "Template",
    "TokenFiles",
    "Tokenizer",
    "View",
    "Vocabulary",
    "WordCounts",
    "WordFinder",
    "add_markers",
    "blake3",
    "block_hashes",
    "check_file",
    "check_offsets",
    "clash",
    "default_memory",
    "draws",
    "joined_hash",
    "json_rows",
    "match_name",
    "prefer_vectors",
    "progress",
    "read_sealed",
    "seal_of",
    "sha256",
    "shuffled",
    "texts",
    "unsealed",
    "usable_cores",
    "validate",
    "vector_widths",
    "verify_shard",
    "version",
    "write_drop_log",
    "write_file",
    "write_sealed",
]

DEFAULT_TEMPLATE_DATE: str
BEST_FIT_RUN: int
HASH_BLOCK_BYTES: int
SIDE_FIELDS: list[str]
MAX_RECORD_BYTES: int
PARTIAL_SUFFIX: str
RECEIPT_SUFFIX: str
SURVEY_SUFFIX: str
SKIPPED_EXAMPLES: int
version: str

@final
class Spellings:
    def __new__(cls, vocabulary: Vocabulary) -> Spellings: ...
    def unfollowed(self) -> list[str]: ...
    def decode(self, ids: list[int]) -> str | None: ...

@final
class Search:
    def __new__(cls, documents: Documents) -> Search: ...
    def shares(self) -> int: ...
    def take_found(self) -> _Ints: ...

@final
class Phrase:
    def __new__(cls, forms: list[str], spellings: Spellings) -> Phrase: ...
    def work_on(self, search: Search, control: Control) -> None: ...
    def excerpts(self, documents: Documents, indices: _Ints, marks: tuple[str, str]) -> list[str]:
        """Each first match between `marks`, with some text around it, as one inert line."""

@final
class Overlap:
    def __new__(cls, benchmarks: Benchmarks, spellings: Spellings) -> Overlap: ...
    @staticmethod
    def words_of(text: str) -> list[str]: ...
    def work_on(self, search: Search, control: Control) -> None: ...
    def findings(self, documents: Documents, indices: _Ints) -> list[list[tuple[str, int, str]]]:
        """For each document, the source, line and passage of its hit in each benchmark."""

@final
class Vocabulary:
    def __new__(cls, json: bytes) -> Vocabulary: ...
    def describe(self) -> Mapping[str, Any]: ...
    def id_of(self, token: str) -> int | None: ...
    def token_of(self, id: int) -> str | None: ...

@final
class Tokenizer:
    def __new__(cls, vocabulary: Vocabulary, parse_special: bool) -> Tokenizer: ...
    def encode(self, texts: list[str]) -> tuple[_Bytes, _Ints]: ...

@final
class BenchmarkTexts:
    """Every text in the records of some sources."""

    def __new__(
        cls, sources: Sequence[Source], opener: SourceOpener, control: Control
    ) -> BenchmarkTexts: ...
    def __len__(self) -> int: ...
    @property
    def formats(self) -> list[str | None]:
        """What each source was read as."""
    def digest(self) -> str: ...
    def digest_of_source(self, source: int) -> str: ...

@final
class Benchmarks:
    def __new__(
        cls,
        benchmarks: Sequence[tuple[BenchmarkTexts, Sequence[int]]],
        ngram: int,
        control: Control,
    ) -> Benchmarks:
        """Each comes with the holdouts that it fills."""
    @property
    def least_words(self) -> int: ...
    def checked_counts(self) -> list[int]:
        """How many texts of each have at least `least_words`."""
    def provenance(self, benchmark: int, passage: int) -> tuple[str, int, str]:
        """The source and line where a hit's passage was first met, and its words."""
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(bytes: bytes) -> Benchmarks: ...

@final
class Control:
    def __new__(cls) -> Control: ...
    def cancel(self) -> None: ...
    def is_cancelled(self) -> bool: ...
    def done_reading(self) -> bool: ...
    def advance(self, bytes: int, tokens: int) -> None: ...
    def progress(self) -> tuple[int, int]: ...

@final
class Encoding:
    def __new__(cls, tokenizer: Tokenizer | _ForeignTokenizer, ids: IdFormat) -> Encoding: ...
    @staticmethod
    def masked(
        tokenizer: Tokenizer | _ForeignTokenizer,
        ids: IdFormat,
        vocabulary: Vocabulary,
        templates: tuple[Template, Template | None, str] | None,
    ) -> Encoding:
        """`templates` are the default, any for tools, and the JSON of their variables."""

@final
class Template:
    def __new__(cls, source: str, date: str | None, sandbox: _Sandbox) -> Template: ...
    @property
    def refusal(self) -> str | None:
        """Why every rendering goes through the sandbox, if it does."""
    def render(self, context_json: str) -> tuple[str, bool]:
        """The text, and whether the sandbox made it."""

def json_rows(tree: Tree, rows: int) -> tuple[_Ints, _Bytes]:
    """Where each row's JSON starts and the last ends, and all of it end to end."""

def match_name(field: str, key: bytes) -> tuple[str | None, bool] | None:
    """If `key` is `field` or leads into it: the rest of the field, and whether it is spelt so."""

@final
class Condition:
    @property
    def written(self) -> str: ...
    @property
    def fields(self) -> list[int]:
        """For each comparison, an index into the recipe's fields."""
    @property
    def lone_field(self) -> int | None:
        """The field that it tests instead, wherever a record has it."""
    @property
    def warnings(self) -> list[str]: ...

@final
class Recipe:
    """What follows from a pack's settings."""

    def __new__(cls, settings: PackSettings) -> Recipe: ...
    @property
    def fields(self) -> list[str]: ...
    @property
    def nested_fields(self) -> list[int]:
        """The indices of the fields that take lists and objects too."""
    @property
    def block_bytes(self) -> int: ...
    @property
    def split_names(self) -> list[str]: ...
    @property
    def is_ordered(self) -> bool: ...
    @property
    def has_limits(self) -> bool: ...
    def most_open_units(self, threads: int) -> int: ...
    def full_splits(self, progress: Progress) -> list[bool]: ...
    def is_closed(self, progress: Progress, holdout: int | None) -> bool: ...
    @property
    def key_record_bytes(self) -> int:
        """What a file of keys has for each document."""
    @property
    def scattered_bytes(self) -> int:
        """What `Scattered` has for each document."""
    def key_memory(self, documents: int) -> int: ...
    @property
    def conditions(self) -> list[Condition]: ...
    def partition_values(self, path: str) -> list[str | None]:
        """For each field, what a folder in `path` gives it."""
    def recount(
        self, segment: Segment, places: int | None, host: object, control: Control
    ) -> object: ...
    def line_starts(self, segment: Segment, pieces: int) -> list[int]: ...
    def extent_of(
        self, segment: Segment, blocks: int, host: object, control: Control
    ) -> object: ...

@final
class Pipeline:
    def __new__(
        cls,
        job: Job,
        host: object,
        encoding: Encoding | None,
        control: Control,
        benchmarks: Benchmarks | None = None,
    ) -> Pipeline: ...
    def pack(
        self, folder: _Path, progress: Progress, keys: list[KeyFile], memory: int | None
    ) -> bool:
        """False if it has stopped because the keys outgrew `memory`."""
    def survey(self, folder: _Path) -> None: ...
    def sample(self, most_bytes: int) -> Sample: ...
    def count_words(self, finder: WordFinder) -> tuple[WordCounts, object]:
        """Those of the kept train documents, and the account of each unit."""

@final
class WordFinder:
    def __new__(cls, json: bytes) -> WordFinder: ...

@final
class WordCounts:
    @property
    def words(self) -> int: ...
    @property
    def text_bytes(self) -> int: ...
    def learn(
        self, special_tokens: list[str], size: int, control: Control
    ) -> tuple[list[str], list[tuple[int, int]]]:
        """The tokens by id, and the ids that each merge joins. It leaves no words."""

@final
class Sample:
    def __len__(self) -> int: ...
    def __iter__(self) -> Sample: ...
    def __next__(self) -> str: ...
    def text_bytes(self) -> int: ...
    def digest(self, control: Control) -> str: ...
    def count_words(self, finder: WordFinder, threads: int, control: Control) -> WordCounts: ...

@final
class Scattered:
    """For each range, the questions that its `RangeJoin` takes."""

    def __new__(
        cls, recipe: Recipe, folder: _Path, runs: list[KeyRun], ranges: int, control: Control
    ) -> Scattered: ...
    def __iter__(self) -> Scattered: ...
    def __next__(self) -> bytes: ...

@final
class RangeJoin:
    def __new__(cls, recipe: Recipe, documents: int) -> RangeJoin: ...
    def take(self, questions: bytes) -> list[tuple[int, bytes]]:
        """They must come in the order read. Gives the answers for each survey that has any."""

@final
class Repeats:
    """Those of one survey."""

    def __new__(cls) -> Repeats: ...
    def take(self, answers: bytes) -> None: ...
    def replay(
        self, job: Job, folder: _Path, spool: str, progress: Progress, control: Control
    ) -> str | None:
        """Gives the receipt's name, unless it comes to the error that cut the survey short."""

def default_memory() -> int | None: ...
def write_drop_log(
    path: _Path,
    folder: _Path,
    log: DropLog,
    recipe: Recipe,
    benchmarks: Benchmarks | None,
    control: Control,
) -> None: ...

@final
class Access:
    @staticmethod
    def local(folder: _Path, checks_reads: bool) -> Access: ...
    @staticmethod
    def remote(
        url: str, cache: _Path, cache_bytes: int, complete: Callable[[list[Download]], None]
    ) -> Access: ...

@final
class Download:
    @property
    def url(self) -> str: ...
    @property
    def size(self) -> int: ...
    def claim(self, insists: bool) -> tuple[int, int] | None:
        """The bytes to deliver next, (0, 0) once it is done, or None while another has them."""
    def deliver(self, content: bytes) -> None: ...
    def release(self) -> None: ...
    def cache_failure(self) -> str | None: ...

@final
class Lookahead:
    def __new__(cls, cache_bytes: int) -> Lookahead: ...
    def survey(self, view: View, rows: _Ints, steps: list[int]) -> None: ...
    def pass_to(self, step: int) -> None: ...
    def is_full(self) -> bool: ...
    def has_room(self) -> bool: ...
    def next_due(self) -> int | None: ...
    def take(self, stop: int, count: int, bytes: int) -> list[tuple[int, Download]]: ...

@final
class Documents:
    @staticmethod
    def from_files(access: Access, shards: list[ListedShard], ids: IdFormat) -> Documents: ...
    @staticmethod
    def from_arrays(tokens: _Bytes, offsets: _Bytes, ids: IdFormat) -> Documents: ...
    def stepped(self, start: int, step: int, len: int, cache: _Path | None) -> Documents: ...
    def listed(self, indices: _Ints, cache: _Path | None) -> Documents: ...
    def flagged(self, flags: bytes, cache: _Path | None) -> Documents: ...
    def without(self, gaps: _Ints, cache: _Path | None) -> Documents: ...
    def shuffled(self, seed: int, cache: _Path | None) -> Documents: ...
    def selection_hash(self) -> str:
        """Of which documents of their split these are, in which order."""
    def documents_hash(self) -> str: ...
    def numbers(self, indices: _Ints) -> _Ints: ...
    def shared_with(self, others: list[Documents], control: Control) -> list[int]: ...
    def size(self) -> tuple[int, int]: ...
    def lengths(self, indices: _Ints) -> _Ints: ...
    def chosen_lengths(self, indices: _Ints) -> _Ints: ...
    def mask(self, document: int) -> bytearray: ...
    def supervised(self) -> int: ...
    def gather(self, indices: _Ints) -> bytearray: ...

@final
class Columns:
    def __new__(cls, access: Access, shards: list[ListedShard]) -> Columns: ...
    def gather(
        self, name: str, wanted: ColumnType | None, numbers: _Ints
    ) -> tuple[NDArray[np.bool_], NDArray[np.uint64], _Bytes]:
        """The parts of a `Values`. Without a type, only the first."""
    def origins(self, count: int, numbers: list[int]) -> list[tuple[int, int]]:
        """The number of each document's source, which is below `count`, and its stored line."""
    def sources(self, count: int, numbers: _Ints) -> NDArray[np.uintp]: ...

def texts(offsets: NDArray[np.uint64], text: _Bytes) -> list[str]: ...
def clash(column: str, value: str, earlier: str) -> str:
    """What is wrong with a record whose value has another type than an earlier one."""

@final
class Query:
    def __new__(cls, written: str) -> Query: ...
    @property
    def names(self) -> list[str]:
        """The fields that `condition` knows by their indices."""
    @property
    def condition(self) -> Condition: ...
    def doubts(self, fields: list[object], sources: list[str]) -> list[str]: ...
    def flags(
        self,
        fields: list[object],
        documents: Documents,
        columns: Columns | None,
        sources: list[str],
        cache: _Path | None,
        control: Control,
    ) -> bytes: ...

@final
class TokenFiles:
    def __new__(cls, paths: Sequence[_Path], files: Sequence[TokenFile]) -> TokenFiles: ...

@final
class Import:
    """Each method writes one shard, and gives an `Imported`."""

    def __new__(cls, folder: _Path, target: Mapping[str, object], control: Control) -> Import: ...
    def indexed(
        self, files: TokenFiles, bounds: NDArray[np.uint64], mask: _Path | None
    ) -> object: ...
    def flat(
        self, files: TokenFiles, piece: tuple[int, int], row_tokens: int | None, is_padded: bool
    ) -> object: ...
    def records(self, segment: Segment, recipe: Recipe, host: object) -> object: ...
    def documents(self, documents: Documents, piece: tuple[int, int], name: str) -> object: ...

@final
class View:
    def __new__(
        cls, documents: Documents, settings: Mapping[str, object], cache: _Path | None
    ) -> View: ...
    @staticmethod
    def mixture(members: list[View], order: Order, len: int) -> View: ...
    @staticmethod
    def joined(views: list[View], labels: list[tuple[int, int]]) -> View:
        """Their rows end to end. A label is a view's `source_id`, and its first `row_index`."""
    def excluding(self, lists: list[list[int]]) -> View:
        """For each layout, the rising numbers of the documents that are to be padding."""
    def rows(self) -> int: ...
    def size(self) -> tuple[int, int]: ...
    def stats(self) -> dict[str, int]: ...
    def locate(self, index: int) -> tuple[int, int]: ...
    def pieces(self, index: int) -> list[tuple[int, int, int]]: ...
    def first_documents(self, indices: _Ints) -> list[tuple[int, int] | None]:
        """For each row its layout's number and its first document, unless that is excluded."""
    def copy_rows(self, indices: _Ints, wide: bool, out: _Bytes) -> None: ...
    def batch_length(self, indices: _Ints) -> int: ...
    def batch(
        self, indices: _Ints, fillers: bool, fields: list[str], out: _Ints, summarise: bool
    ) -> tuple[list[int], int, list[int], list[int]] | None: ...

@final
class Order:
    def __new__(cls, cursors: Sequence[object], weights: Sequence[int], origin: int) -> Order: ...
    def at(self, position: int) -> tuple[int, int]:
        """The source, and its index: the parts' rows end to end, then any later pass's."""
    def at_each(self, start: int, stop: int) -> _Ints:
        """The sources' indices, counted end to end."""

@final
class Collation:
    def __new__(cls, offsets: _Ints, indices: _Ints, len: int) -> Collation: ...
    def longest(self) -> int: ...
    def fill(self, values: _Bytes, pad: bytes, left: bool, out: _Bytes, mask: _Bytes) -> None: ...

@final
class Lock:
    @staticmethod
    def take(path: _Path) -> Lock | None: ...
    def failure(self) -> str | None: ...
    def release(self) -> None: ...

def vector_widths() -> list[str]: ...
def prefer_vectors(width: str) -> None: ...
def check_offsets(offsets: _Ints, len: int) -> None: ...
def add_markers(
    tokens: _Bytes, item: int, offsets: _Ints, bos: bytes, eos: bytes, out: _Bytes
) -> None: ...
def validate(
    ids: _Bytes,
    item: int,
    signed: bool,
    width: int,
    vocab_size: int,
    bos: int | None,
    pad: int | None,
) -> None: ...
def shuffled(
    len: int, key: list[int], block: int | None, start: int, stop: int, window: int | None = None
) -> _Ints: ...
def draws(weights: Sequence[int], start: int, stop: int) -> list[int]:
    """How often a mixture draws each member at those positions."""

def progress(cursor: object) -> tuple[int, list[int]]:
    """The passes before that of the last draw, and the rows taken of each of its parts."""

def write_file(path: _Path, content: bytes, sync: bool) -> None: ...
def write_sealed(path: _Path, content: bytes, sync: bool) -> None: ...
def read_sealed(path: _Path) -> bytes | None: ...
def seal_of(content: bytes) -> bytes: ...
def unsealed(file: bytes) -> bytes | None: ...
def blake3(content: bytes) -> str: ...
def sha256(content: bytes) -> str: ...
def joined_hash(runs: list[tuple[int, str]]) -> str: ...
def check_file(folder: _Path, file: ListedFile, control: Control) -> None: ...
def block_hashes(folder: _Path, file: ListedFile, control: Control) -> tuple[str, bytes]:
    """The BLAKE3 hash of a file that passes its check, and those of its blocks."""

def verify_shard(
    folder: _Path,
    shard: ListedShard,
    first_document: int,
    ids: IdFormat,
    vocab_size: int,
    control: Control,
) -> None: ...
def usable_cores() -> int: ...
