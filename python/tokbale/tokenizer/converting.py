"""Makes a `tokenizer.json` of `vocab.json` and `merges.txt`, and says how to convert the rest."""

import re
from typing import NamedTuple

import msgspec

from tokbale import _native
from tokbale.errors import TokenizerError
from tokbale.format.names import TOKENIZER_CONFIG
from tokbale.tokenizer import declared
from tokbale.tokenizer.side_files import MODEL_CONFIG, Config, SideFiles, lfs_advice

VOCAB = "vocab.json"
MERGES = "merges.txt"
# SentencePiece's and tiktoken's. Llama 3 gives a tiktoken file the first of these.
FOREIGN_SUFFIXES = (".model", ".spm", ".tiktoken")

_END = "<|endoftext|>"
_QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class _Family(NamedTuple):
    """What `transformers` supplies for a class of tokenizer, and the two files do not say."""

    # The classes and model types that belong to it, in lower case.
    names: str
    roles: Config
    is_qwen: bool = False
    is_roberta: bool = False


_FAMILIES = [
    _Family(
        "gpt2 codegen gpt_neo gptj opt phi",
        {"bos_token": _END, "eos_token": _END, "unk_token": _END},
    ),
    _Family(
        "roberta bart longformer led",
        {
            "bos_token": "<s>",
            "eos_token": "</s>",
            "unk_token": "<unk>",
            "sep_token": "</s>",
            "pad_token": "<pad>",
            "cls_token": "<s>",
            "mask_token": "<mask>",
        },
        is_roberta=True,
    ),
    _Family(
        "qwen2 qwen2_moe qwen3 qwen3_moe",
        {"eos_token": _END, "unk_token": _END, "pad_token": _END},
        is_qwen=True,
    ),
]


def advice(source: str) -> str:
    return (
        "Convert it with transformers, which needs sentencepiece and protobuf for a SentencePiece "
        f"file: AutoTokenizer.from_pretrained({source!r}).save_pretrained('converted'). "
        "docs/tokenizers.md has the whole command, and one for a tiktoken file"
    )


def from_vocab_and_merges(name: str, vocab: bytes, merges: bytes, files: SideFiles) -> bytes:
    """Written here and not by `tokenizers`, so that no upgrade changes its bytes."""
    ids, pairs = _ids(name, vocab), _pairs(name, merges)
    config = declared.merged_config(files)
    family = _named_family(name, config, files) or _unnamed_family(name, ids, pairs)
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": bool(config.get("add_prefix_space")),
        "trim_offsets": True,
        "use_regex": not family.is_qwen,
    }
    pre_tokenizer: Config = byte_level
    if family.is_qwen:
        pattern = {"Regex": _QWEN_PATTERN}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        pre_tokenizer = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    content = msgspec.json.encode(
        {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "NFC"} if family.is_qwen else None,
            "pre_tokenizer": pre_tokenizer,
            "post_processor": None,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": ids, "merges": pairs},
        }
    )
    content = declared.with_tokens(name, content, declared.tokens(name, files, family.roles))
    template = _template(family, {**family.roles, **config}, _native.Vocabulary(content))
    return declared.with_field(content, "post_processor", template)


def _ids(name: str, vocab: bytes) -> dict[str, int]:
    try:
        ids = msgspec.json.decode(vocab.decode("utf-8-sig"), type=dict[str, int])
        if not ids or not all(0 <= id < 1 << 31 for id in ids.values()):
            raise ValueError("it is empty, or an id is out of range")
    except (ValueError, msgspec.DecodeError) as error:
        raise TokenizerError(
            f"{name}: its {VOCAB} does not map tokens to ids ({lfs_advice(vocab) or error})"
        ) from None
    # The order of the file's keys is no reason for another fingerprint.
    return dict(sorted(ids.items(), key=lambda entry: (entry[1], entry[0])))


def _pairs(name: str, merges: bytes) -> list[list[str]]:
    pairs = []
    for number, line in enumerate(merges.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line or line.startswith(b"#version"):
            continue
        pair = line.decode(errors="replace").split(" ")
        if len(pair) != 2 or lfs_advice(merges):
            why = lfs_advice(merges) or "it is not two tokens with a space between"
            raise TokenizerError(f"{name}: its {MERGES}, line {number}: {why}")
        pairs.append(pair)
    return pairs


def _named_family(name: str, config: Config, files: SideFiles) -> _Family | None:
    named = config.get("tokenizer_class")
    if not named:
        model = files.config(MODEL_CONFIG)
        named = model.get("tokenizer_class") or model.get("model_type")
    # Without these two, the way of splitting would be a guess.
    for file in (TOKENIZER_CONFIG, MODEL_CONFIG):
        if why := files.unreadable.get(file):
            raise TokenizerError(
                f"{name}: its {file} may say how it splits text, and cannot be read: {why}"
            )
    if named in (None, "", "PreTrainedTokenizerFast", "TokenizersBackend"):
        return None
    short = re.sub(r"Tokenizer(Fast)?$", "", str(named)).lower()
    for family in _FAMILIES:
        if short in family.names.split():
            return family
    raise TokenizerError(
        f"{name}: {VOCAB} and {MERGES} do not say how {named} splits text. {advice(name)}"
    )


def _unnamed_family(name: str, ids: dict[str, int], pairs: list[list[str]]) -> _Family:
    """The two files alone are GPT-2's format, unless the merges show another way of splitting."""
    # Under GPT-2's pattern no word has a letter or a line end (Ċ) after punctuation, but for `'s`.
    crosses_words = re.compile(r"[!-&(-/:-@\[-`{-~][A-Za-zĊ]")
    is_byte_level = "Ġ" in ids
    if not is_byte_level or any(crosses_words.search("".join(pair)) for pair in pairs):
        raise TokenizerError(
            f"{name}: its {MERGES} was not made by GPT-2's way of splitting text. Put the model's "
            "tokenizer_config.json beside it, whose tokenizer_class says which way it was"
        )
    # RoBERTa's vocabulary has kept GPT-2's marker beside its own.
    return _Family("", {"eos_token": _END} if _END in ids and "</s>" not in ids else {})


def _template(family: _Family, config: Config, vocabulary: _native.Vocabulary) -> Config | None:
    """The post-processor, which says what goes around a text."""

    def token_for(role: str) -> list[str]:
        text = declared.text_of(config.get(role))
        return [text] if text and config.get(f"add_{role}") else []

    if family.is_roberta:
        cls, sep = (
            declared.text_of(config[role]) or family.roles[role]
            for role in ("cls_token", "sep_token")
        )
        return {
            "type": "RobertaProcessing",
            "sep": [sep, vocabulary.id_of(sep)],
            "cls": [cls, vocabulary.id_of(cls)],
            "trim_offsets": True,
            "add_prefix_space": bool(config.get("add_prefix_space")),
        }
    first, last = token_for("bos_token"), token_for("eos_token")
    if not first + last:
        return None

    def around(sequence: str) -> list[Config]:
        before, after = (
            [{"SpecialToken": {"id": text, "type_id": 0}} for text in side]
            for side in (first, last)
        )
        return [*before, {"Sequence": {"id": sequence, "type_id": 0}}, *after]

    return {
        "type": "TemplateProcessing",
        "single": around("A"),
        "pair": around("A") + around("B"),
        "special_tokens": {
            text: {"id": text, "ids": [vocabulary.id_of(text)], "tokens": [text]}
            for text in first + last
        },
    }
