"""The tokens that config files declare, by the rules of transformers' `AutoTokenizer`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import TokenizerError, warn
from tokbale.format.names import TOKENIZER_CONFIG
from tokbale.tokenizer.side_files import ADDED_TOKENS, SPECIAL_TOKENS_MAP, Config, SideFiles

# In the order in which they are given ids.
_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
# Some configs have the Hub credential that their tokenizer was loaded with.
CREDENTIALS = ("use_auth_token", "token")
_NO_OWN_ROLES = {*_ROLES, *CREDENTIALS}
_BY_ID = "added_tokens_decoder"


class Token(msgspec.Struct, frozen=True, kw_only=True):
    """An entry of `added_tokens`. A config may leave out all but the content."""

    id: int | None = None
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False


class _Named(NamedTuple):
    # `eos_token` and its like.
    with_role: list[Token]
    extra: list[Token]


def map_overrides(files: SideFiles) -> bool:
    """Whether the config is of the older kind, which lists no tokens by id."""
    return _BY_ID not in files.config(TOKENIZER_CONFIG)


def merged_config(files: SideFiles) -> Config:
    config = files.config(TOKENIZER_CONFIG)
    return {**config, **files.config(SPECIAL_TOKENS_MAP)} if map_overrides(files) else config


def text_of(token: Any) -> str | None:
    """A config spells a token as its text, or as an object. An empty text names none."""
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) and text else None


def tokens(name: str, files: SideFiles, defaults: Config | None = None) -> list[Token]:
    """In the order in which they take ids. `defaults` has tokens for the roles that name none."""
    config = {**(defaults or {}), **merged_config(files)}
    try:
        named = _named(config)
        numbered = _numbered(config, files, named)
        found: dict[str, Token] = {}
        for token in (*numbered, *named.with_role, *named.extra):
            # A lone surrogate is refused here.
            token.content.encode()
            found.setdefault(token.content, token)
    except (ValueError, msgspec.DecodeError) as error:
        raise TokenizerError(
            f"{name}: its config files declare a token wrongly ({error})"
        ) from None
    found.pop("", None)
    return list(found.values())


def roles(config: Config) -> dict[str, str | None]:
    """The text of each token that a config gives a role, such as `eos_token`, or sets to none."""
    extra = config.get("extra_special_tokens")
    spelled = {role: config[role] for role in _role_names(config) if role in config}
    spelled |= extra if isinstance(extra, dict) else {}
    return {role: text_of(token) for role, token in spelled.items()}


def extra_texts(config: Config) -> list[str]:
    """The special tokens that a config lists without a role."""
    return [token.content for token in _named(config).extra]


def _role_names(config: Config) -> list[str]:
    # A model's own roles, such as `image_token`.
    own_roles = [key for key in config if key.endswith("_token") and key not in _NO_OWN_ROLES]
    return [*_ROLES, *own_roles]


def _named(config: Config) -> _Named:
    with_role = [config.get(role) for role in _role_names(config)]
    extra = config.get("extra_special_tokens")
    if isinstance(extra, dict):
        with_role += extra.values()
        extra = None
    extra = extra or config.get("additional_special_tokens")
    return _Named(_special(with_role), _special(extra if isinstance(extra, list) else []))


def _special(spelled: Iterable[Any]) -> list[Token]:
    objects = ({"content": each} if isinstance(each, str) else each for each in spelled)
    return [
        msgspec.convert({**each, "id": None, "special": True}, Token)
        for each in objects
        if text_of(each)
    ]


def _numbered(config: Config, files: SideFiles, named: _Named) -> list[Token]:
    special = {token.content for token in named.with_role}
    if _BY_ID in config:
        by_id = msgspec.convert(config[_BY_ID] or {}, dict[int, Token], str_keys=True)
    else:
        special |= {token.content for token in named.extra}
        ids = msgspec.convert(files.config(ADDED_TOKENS), dict[str, int])
        by_id = {id: Token(content=text) for text, id in ids.items()}
    return [
        replace(token, id=id, special=token.special or token.content in special)
        for id, token in sorted(by_id.items())
    ]


def with_tokens(name: str, content: bytes, added: list[Token]) -> bytes:
    """A `tokenizer.json` with more added tokens, each at its id in the model or at the next one."""
    present = msgspec.json.decode(fields_of(content).get("added_tokens", b"[]"))

    def spelled(ids: Iterable[int | None]) -> bytes:
        entries = [
            replace(token, id=id, normalized=_is_normalized(token))
            for token, id in zip(added, ids, strict=True)
        ]
        return with_field(content, "added_tokens", [*present, *entries])

    # Loading gives out the ids, whatever the file says.
    vocabulary = _native.Vocabulary(spelled([0] * len(added)))
    ids = [vocabulary.id_of(token.content) for token in added]
    moved = [
        (token, id) for token, id in zip(added, ids, strict=True) if token.id not in (None, id)
    ]
    if moved:
        token, id = moved[0]
        more = f", and {len(moved) - 1} more differ too" if moved[1:] else ""
        warn(
            f"{name}: its config gives {token.content!r} the id {token.id}, but it gets {id}, "
            f"as in AutoTokenizer{more}. Check that the model agrees"
        )
    return spelled(ids)


def _is_normalized(token: Token) -> bool:
    return not token.special if token.normalized is None else token.normalized


def with_field(content: bytes, key: str, value: object) -> bytes:
    """The other fields keep their spelling: printing a score again could change how it is read."""
    return msgspec.json.encode({**fields_of(content), key: value})


def fields_of(content: bytes) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"), type=dict[str, msgspec.Raw])
