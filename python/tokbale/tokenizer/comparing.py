"""Tells whether two tokenizers give the same ids, however their files are spelt."""

import json
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from tokbale import _native
from tokbale.storage import cache
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks
from tokbale.tokenizer import stored
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile

_TOPIC = "equal-tokenizers"
# These move offsets, or are switched off when a bale is packed.
_IDLE_KEYS = ("trim_offsets", "dropout")
_MATCHING_KEYS = ("single_word", "lstrip", "rstrip", "normalized")


class Compared(NamedTuple):
    """A `tokenizer.json`, which is read only if its hash does not settle the matter."""

    sha256: str
    read: Callable[[], TokenizerFile]
    parses_special: bool

    @classmethod
    def of_bale(cls, bale: StoredBale) -> "Compared":
        sha256, settings = bale.manifest.tokenizer.sha256, bale.manifest.settings
        return cls(sha256, lambda: stored.file_of(bale), settings.parses_special)

    @classmethod
    def of_engine(cls, engine: Engine) -> "Compared":
        file = TokenizerFile(engine.file.name, engine.file.content)
        return cls(engine.sha256, lambda: file, engine.parse_special)


def difference(one: Compared, other: Compared) -> str | None:
    """The first thing that can make their ids differ. Markers and decoding play no part."""
    parses_special = one.parses_special or other.parses_special
    key = [_native.version, sorted([one.sha256, other.sha256]), parses_special]
    if one.sha256 == other.sha256 or cache.recall(_TOPIC, key, bool):
        return None
    own, others = (_Behaviour.of(each.read(), parses_special) for each in (one, other))
    found = next(_differences(own, others), None)
    if found is None:
        cache.remember(_TOPIC, key, True)
    return found


class _Behaviour(NamedTuple):
    tokens: dict[int, str]
    # A BPE's merges, or a Unigram's pieces with their scores.
    rules: list[Any]
    # By the names that messages give them.
    parts: dict[str, Any]

    @classmethod
    def of(cls, file: TokenizerFile, parses_special: bool) -> "_Behaviour":
        tokenizer = Engine(file).python
        # The library writes every default out, and each old spelling in the new way.
        spelt = json.loads(tokenizer.to_str())
        model, normalizer = spelt["model"], _steps(spelt["normalizer"])
        vocab, merges = model.pop("vocab"), model.pop("merges", [])
        if model["type"] == "BPE" and not model["unk_token"]:
            del model["fuse_unk"]
        parts = {
            "model": {key: value for key, value in _working(model).items() if value != ""},
            "normalizer": normalizer,
            "pre-tokenizer": _steps(spelt["pre_tokenizer"]),
            # Only those that are sought in text.
            "added tokens": {
                token["content"]: [
                    key
                    for key in _MATCHING_KEYS
                    if token[key] and (normalizer or key != "normalized")
                ]
                for token in spelt["added_tokens"]
                if parses_special or not token["special"]
            },
        }
        tokens = {id: token for token, id in tokenizer.get_vocab().items()}
        return cls(tokens, vocab if isinstance(vocab, list) else merges, parts)


def _working(part: dict[str, Any]) -> dict[str, Any]:
    return {key: part[key] for key in part if key not in _IDLE_KEYS and part[key] is not None}


def _steps(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The steps of a normalizer or pre-tokenizer, however they are grouped."""
    if part is None:
        return []
    if part["type"] != "Sequence":
        return [_working(part)]
    inner = part.get("normalizers") or part.get("pretokenizers") or []
    return [step for each in inner for step in _steps(each)]


def _differences(one: _Behaviour, other: _Behaviour) -> Iterator[str]:
    if len(one.tokens) != len(other.tokens):
        yield f"one vocabulary has {len(one.tokens):,} tokens and the other {len(other.tokens):,}"
    for id in sorted(one.tokens):
        if one.tokens[id] != other.tokens.get(id):
            tokens = f"{one.tokens[id]!r} against {other.tokens.get(id)!r}"
            yield f"in their vocabularies, id {id} is {tokens}"
    for name in one.parts:
        for place, own, others in checks.differing(one.parts[name], other.parts[name], name):
            yield f"the {place} is {own} against {others}"
    rule = "merge" if one.parts["model"]["type"] == "BPE" else "piece"
    for number, (own, others) in enumerate(zip_longest(one.rules, other.rules)):
        if own != others:
            yield f"{rule} {number} is {own} against {others}"
