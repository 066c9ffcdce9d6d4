"""The benchmarks' tokenizers: published ones, and stand-ins for those behind a licence gate.

Each function gives the path of a `tokenizer.json`. Those made here are kept beside the corpora.
"""

import io
import json
from itertools import islice
from pathlib import Path

import corpora
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

GPT2, SMOLLM3 = "openai-community/gpt2", "HuggingFaceTB/SmolLM3-3B"
BERT = "google-bert/bert-base-uncased"

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
QWEN_PATTERN = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
O200K_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
)


def tokenizer_file(name):
    return Path(name) if Path(name).is_file() else Path(hf_hub_download(name, "tokenizer.json"))


def regex_step(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def byte_level_step(use_regex=False):
    flags = {"add_prefix_space": False, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


def altered(name, source, **parts):
    """The tokenizer `source` with other top-level parts."""
    return _saved(name, json.loads(tokenizer_file(source).read_bytes()) | parts)


def with_steps(name, source, *steps, **parts):
    sequence = {"type": "Sequence", "pretokenizers": steps}
    return altered(name, source, pre_tokenizer=sequence, **parts)


def with_pattern(name, source, pattern, **parts):
    return with_steps(name, source, regex_step(pattern), byte_level_step(), **parts)


def like_qwen():
    return with_pattern("qwen", SMOLLM3, QWEN_PATTERN, normalizer={"type": "NFC"})


def like_o200k():
    return with_pattern("o200k", SMOLLM3, O200K_PATTERN)


def like_mistral():
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return altered("mistral", like_llama_2(), normalizer=None, pre_tokenizer=step)


def after_add_tokens(name, source):
    tokenizer = Tokenizer.from_file(str(source))
    tokenizer.add_tokens(["<tool>"])
    return _saved(name, json.loads(tokenizer.to_str()))


def like_llama_2():
    """32,000 pieces, which SentencePiece learns from the corpora with Llama 2's settings."""
    if (path := corpora.FOLDER / "llama-2.json").exists():
        return path
    pieces = _sentencepiece_pieces(32_000)
    ids = {piece: id for id, piece in enumerate(pieces)}
    # SentencePiece joins whichever two neighbours make the best piece, so each cut is a merge.
    cuts = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    merges = [cut for cut in cuts if cut[0] in ids and cut[1] in ids]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    normalizers = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    model = {"type": "BPE", "unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    content = {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": pieces[id], "special": True, **flags} for id in range(3)
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        **dict.fromkeys(["truncation", "padding", "pre_tokenizer", "post_processor", "decoder"]),
        "model": {**model, "vocab": ids, "merges": merges},
    }
    return _saved("llama-2", content)


def _sentencepiece_pieces(count):
    import sentencepiece

    texts = (text for path in corpora.all_corpora() for text in islice(corpora.texts_of(path), 800))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line for text in texts for line in text.splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=count,
        character_coverage=0.99995,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(
        list(range(count))
    )


def _saved(name, content):
    path = corpora.FOLDER / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    # As `tokenizers` writes it, since reading the file is part of what is timed.
    path.write_text(json.dumps(content, ensure_ascii=False, indent=2), "utf-8")
    return path
