"""Chooses BOS, EOS and the pad token."""

from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict

from tokbale.errors import ArgumentError, TokenizerError, warn
from tokbale.format.manifest import Markers
from tokbale.format.names import BOS, EOS, OWN_TOKENS, PAD, TOKENIZER_CONFIG
from tokbale.format.values import IdFormat
from tokbale.support.checks import encodable, exact_str
from tokbale.tokenizer import declared
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.side_files import GENERATION_CONFIG, MODEL_CONFIG, SPECIAL_TOKENS_MAP, Config


class _Automatic(Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "auto"


AUTO = _Automatic.AUTO
Choice = str | None | Literal[_Automatic.AUTO]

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


def choose(
    engine: Engine, bos: Choice, eos: Choice, pad: Choice, *, warns_of_chat_eos: bool = True
) -> Markers:
    for role, token in (("bos", bos), ("eos", eos), ("pad", pad)):
        if token not in (AUTO, None) and not _known(engine, token):
            raise ArgumentError(
                f"--{role} takes a token's text, and {engine.file.name} has no {token!r}. "
                f"{_candidates(engine)}"
            )
    if eos is AUTO:
        eos = _automatic_eos(engine)
        if warns_of_chat_eos:
            _warn_of_chat_marker(engine, eos)
    if bos is AUTO:
        bos = _automatic_bos(engine)
    if pad is AUTO or pad is None:
        pad = _automatic_pad(engine) or eos
    return _markers(bos, eos, pad)


def for_chat(engine: Engine, bos: Choice, eos: Choice, pad: Choice) -> Markers:
    """A template puts in its own markers."""
    for role, token in (("bos", bos), ("eos", eos)):
        if token not in (AUTO, None):
            raise ArgumentError(
                f"with --chat the template adds all markers, and --{role} none. To change the one "
                f"that it uses, say --template-var {role}_token=TOKEN"
            )
    chosen = choose(engine, None, None, pad)
    return _markers(None, None, chosen.pad or configured(engine, "eos"))


def _automatic_eos(engine: Engine) -> str:
    name, unreadable = engine.file.name, engine.file.beside.unreadable
    named = _configured_eos(engine)
    # The first config outranks all others. Any of them outranks what the tokenizer suggests.
    for file, why in unreadable.items():
        if file == TOKENIZER_CONFIG or (named is None and file in _config_files(engine)):
            raise TokenizerError(
                f"{name}: its {file} may name the EOS, and cannot be read: {why}. "
                f"Mend that, or choose one with --eos. {_candidates(engine)}"
            )
    last = _token_of(engine, _added_id(engine.settings.get("post_processor"), is_first=False))
    if named and last and named != last:
        warn(
            f"{name}: EOS is {named}, as its config says, though its post-processor ends a "
            f"text with {last}. Choose with --eos"
        )
    return named or (EOS if is_own(engine) else last) or _only_special_token(engine)


def _warn_of_chat_marker(engine: Engine, eos: str) -> None:
    plain_end = next((token for token in _ENDS_OF_TEXT if token in engine.special_tokens), None)
    if eos in _CHAT_MARKERS and plain_end:
        # No record has been read yet, so either may be what the user means.
        warn(
            f"EOS is the chat marker {eos}. For conversations, pack with --chat. "
            f"For pretraining you may want --eos '{plain_end}'"
        )


def _configured_eos(engine: Engine) -> str | None:
    name = engine.file.name
    in_config = declared.text_of(engine.file.beside.config(TOKENIZER_CONFIG).get("eos_token"))
    for mention in _mentions(engine, "eos"):
        if mention.token is None:
            warn(
                f"{name}: its {mention.file} gives {mention.spelled!r} as EOS, which the tokenizer "
                "does not have, so that is passed over. Choose one with --eos"
            )
            continue
        if mention.file == SPECIAL_TOKENS_MAP and in_config not in (None, mention.token):
            warn(
                f"{name}: EOS is {mention.token}, from its {mention.file} as in AutoTokenizer, "
                f"though its {TOKENIZER_CONFIG} names {in_config}. Choose with --eos"
            )
        return mention.token
    return None


def _automatic_bos(engine: Engine) -> str | None:
    first = _added_id(engine.settings.get("post_processor"), is_first=True)
    if first is not None:
        return _token_of(engine, first)
    if is_own(engine):
        return BOS
    config = declared.merged_config(engine.file.beside)
    if config.get("add_bos_token") and (wanted := declared.text_of(config.get("bos_token"))):
        # transformers 5 disregards this setting, and some classes of transformers 4 heed it.
        warn(
            f"{engine.file.name}: its config has add_bos_token, but its post-processor adds none, "
            f"so there is no BOS. Say --bos '{wanted}' or --bos none"
        )
    return None


def _automatic_pad(engine: Engine) -> str | None:
    stored = (engine.settings.get("padding") or {}).get("pad_token", "")
    own = PAD if is_own(engine) else None
    return configured(engine, "pad") or _known(engine, stored) or own


def configured(engine: Engine, role: str) -> str | None:
    """The first token that a config names for `role`, and that the tokenizer has."""
    return next((each.token for each in _mentions(engine, role) if each.token), None)


def _markers(*tokens: str | None) -> Markers:
    return Markers(*(exact_str(token) if isinstance(token, str) else token for token in tokens))


def _known(engine: Engine, token: Any) -> str | None:
    is_text = isinstance(token, str) and encodable(token) == token
    return token if is_text and engine.vocabulary.id_of(token) is not None else None


def _token_of(engine: Engine, id: object) -> str | None:
    if isinstance(id, int) and 0 <= id < engine.vocab_size:
        return engine.vocabulary.token_of(id)
    return None


class _Mention(NamedTuple):
    file: str
    # The text or the id.
    spelled: object
    # None if the tokenizer has no such token.
    token: str | None


def _config_files(engine: Engine) -> list[str]:
    """The weightiest first."""
    own = [TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP]
    if declared.map_overrides(engine.file.beside):
        own.reverse()
    return [*own, MODEL_CONFIG, GENERATION_CONFIG]


def _mentions(engine: Engine, role: str) -> Iterator[_Mention]:
    """What each config file names for a role. A file is fetched only when its turn comes."""
    for file in _config_files(engine):
        config = engine.file.beside.config(file)
        id = config.get(f"{role}_token_id")
        if isinstance(id, list):
            id = next(iter(id), None)
        if text := declared.text_of(config.get(f"{role}_token")):
            yield _Mention(file, text, _known(engine, text))
        elif id is not None:
            yield _Mention(file, id, _token_of(engine, id))


def _only_special_token(engine: Engine) -> str:
    if len(engine.own_special_tokens) != 1:
        raise ArgumentError(
            f"{engine.file.name} names no EOS. Choose one with --eos, or say --eos none. "
            f"{_candidates(engine)}"
        )
    return engine.own_special_tokens[0]


def _candidates(engine: Engine) -> str:
    tokens = engine.special_tokens
    listed = ", ".join(tokens[:_CANDIDATES_SHOWN])
    if len(tokens) > _CANDIDATES_SHOWN:
        listed += f" and {len(tokens) - _CANDIDATES_SHOWN} more"
    return f"Its special tokens are {listed}" if tokens else "It has no special tokens"


def _added_id(processor: Config | None, is_first: bool) -> int | None:
    """The id that a post-processor puts first, or else the one directly after a single text."""
    match processor:
        case {"processors": [*steps]}:
            # Each step wraps what the earlier ones made.
            ids = (_added_id(step, is_first) for step in (steps[::-1] if is_first else steps))
            return next((id for id in ids if id is not None), None)
        case {"cls": [_, int(cls)], "sep": [_, int(sep)]}:
            return cls if is_first else sep
        case {"single": [*pieces], "special_tokens": dict(tokens)}:
            after_text = [piece for before, piece in pairwise(pieces) if "Sequence" in before]
            match pieces if is_first else after_text:
                case [{"SpecialToken": {"id": name}}, *_]:
                    return next(iter(tokens.get(name, {}).get("ids", [])), None)
    return None
