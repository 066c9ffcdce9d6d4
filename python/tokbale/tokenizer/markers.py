"""Chooses BOS, EOS and the pad token."""

from enum import Enum
from typing import Any, Literal

from msgspec.structs import asdict

from tokbale.errors import ArgumentError, warn
from tokbale.format.manifest import Markers
from tokbale.format.names import BOS, EOS, OWN_TOKENS, PAD, TOKENIZER_CONFIG
from tokbale.format.values import IdFormat
from tokbale.support.checks import encodable, exact_str
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import Config


class _Automatic(Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "auto"


AUTO = _Automatic.AUTO
Choice = str | None | Literal[_Automatic.AUTO]

_CONFIG_FILES = (
    TOKENIZER_CONFIG,
    "special_tokens_map.json",
    "config.json",
    "generation_config.json",
)
_CHAT_MARKERS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|end|>", "<|return|>")
_ENDS_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>")
_CANDIDATES_SHOWN = 12


def ids_of(markers: Markers, engine: Engine) -> IdFormat:
    def id_of(token: str | None) -> int | None:
        return None if token is None else engine.vocabulary.id_of(token)

    return IdFormat(engine.dtype, id_of(markers.bos), id_of(markers.eos), id_of(markers.pad) or 0)


def is_own(engine: Engine) -> bool:
    """Whether it has the special tokens of a tokenizer that tokbale has trained."""
    return [engine.vocabulary.id_of(token) for token in OWN_TOKENS] == [0, 1, 2, 3]


def for_trained(bos: Choice, eos: Choice, pad: Choice, extra: list[str]) -> Markers:
    markers = _markers(
        BOS if bos is AUTO else bos,
        EOS if eos is AUTO else eos,
        PAD if pad in (AUTO, None) else pad,
    )
    for role, token in asdict(markers).items():
        if token is not None and token not in (*OWN_TOKENS, *extra):
            raise ArgumentError(
                f"the trained tokenizer will have no {token!r} for --{role}. "
                "Add it with --special-token"
            )
    return markers


def choose(engine: Engine, bos: Choice, eos: Choice, pad: Choice) -> Markers:
    for role, token in (("bos", bos), ("eos", eos), ("pad", pad)):
        if token not in (AUTO, None) and not _known(engine, token):
            raise ArgumentError(
                f"--{role} takes a token's text, and {engine.file.name} has no {token!r}. "
                f"{_candidates(engine)}"
            )
    has_own = is_own(engine)
    if eos is AUTO:
        eos = _configured(engine, "eos") or (EOS if has_own else _only_special_token(engine))
        plain_end = next((token for token in _ENDS_OF_TEXT if token in engine.special_tokens), None)
        if eos in _CHAT_MARKERS and plain_end:
            warn(f"EOS is the chat marker {eos}. For pretraining you may want --eos '{plain_end}'")
    if bos is AUTO:
        first = _first_id(engine.settings.get("post_processor"))
        bos = (BOS if has_own else None) if first is None else engine.vocabulary.token_of(first)
    if pad is AUTO or pad is None:
        stored = (engine.settings.get("padding") or {}).get("pad_token", "")
        pad = _configured(engine, "pad") or _known(engine, stored) or (PAD if has_own else eos)
    return _markers(bos, eos, pad)


def _markers(*tokens: str | None) -> Markers:
    return Markers(*(exact_str(token) if isinstance(token, str) else token for token in tokens))


def _known(engine: Engine, token: Any) -> str | None:
    is_text = isinstance(token, str) and encodable(token) == token
    return token if is_text and engine.vocabulary.id_of(token) is not None else None


def _configured(engine: Engine, role: str) -> str | None:
    for name in _CONFIG_FILES:
        config = engine.file.config(name)
        token, id = config.get(f"{role}_token"), config.get(f"{role}_token_id")
        token = token.get("content") if isinstance(token, dict) else token
        id = id[0] if isinstance(id, list) and id else id
        if token is None and isinstance(id, int) and 0 <= id < engine.vocab_size:
            token = engine.vocabulary.token_of(id)
        if known := _known(engine, token):
            return known
    return None


def _only_special_token(engine: Engine) -> str:
    if len(engine.special_tokens) != 1:
        raise ArgumentError(
            f"{engine.file.name} names no EOS. Choose one with --eos, or say --eos none. "
            f"{_candidates(engine)}"
        )
    return engine.special_tokens[0]


def _candidates(engine: Engine) -> str:
    tokens = engine.special_tokens
    listed = ", ".join(tokens[:_CANDIDATES_SHOWN])
    if len(tokens) > _CANDIDATES_SHOWN:
        listed += f" and {len(tokens) - _CANDIDATES_SHOWN} more"
    return f"Its special tokens are {listed}" if tokens else "It has no special tokens"


def _first_id(processor: Config | None) -> int | None:
    """The id that a post-processor puts before a single text."""
    match processor:
        case {"processors": [*steps]}:
            return next(
                (id for step in reversed(steps) if (id := _first_id(step)) is not None), None
            )
        case {"cls": [_, int(id)]}:
            return id
        case {"single": [{"SpecialToken": {"id": name}}, *_], "special_tokens": dict(tokens)}:
            return next(iter(tokens.get(name, {}).get("ids", [])), None)
    return None
