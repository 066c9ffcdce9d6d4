"""Published and small trained tokenizers of each family, and texts that are hard on them."""

import json

import numpy as np
from huggingface_hub import hf_hub_download
from support import TOKENIZER, ids_of, real_texts, write
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

HUB = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-70m",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "google-bert/bert-base-uncased",
]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = [
    *" \n\t\r\x00\x04\x0b\x1c\x7f\x85\xa0\xad\u0301\u0600\u093e",
    *"\u200b\u200d\u2028\u3000\ufeff\ufffd▁ĠΣİßſﬁ①²٣",
    *(
        "  ",
        "\r\n",
        " " * 30,
        "'s",
        "'LL",
        "'ſ",
        "123456",
        "e\u0301",
        " \u0301",
        "👩‍👩‍👧",
        "🇩🇪",
        "한국어",
        "\u1112\u1161",
    ),
    *(
        "日本語の文章",
        "Привет",
        "the",
        "self.value",
        "x" * 130,
        "-" * 40,
        "\U00040000",
        "ｶﾞ",
        "ΟΔΟΣ",
    ),
    *(
        "<|endoftext|>",
        "<s>",
        "</s>",
        "<unk>",
        "<mask>",
        "[SEP]",
        "[EOS]",
        "<extra_id_1>",
        "<tag>",
        "<0x41>",
    ),
]


def as_bytes(*steps):
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def split(pattern, behavior="isolated", **options):
    return pre.Split(Regex(pattern), behavior, **options)


SPACES_TO_METASPACE = normalizers.Sequence(
    [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
)
FALLBACK = {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True}
AFFIXES = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
# The model, normaliser and pre-tokenizer of each small tokenizer trained here.
PIPELINES = {
    "llama-3": (lambda: models.BPE(ignore_merges=True), None, as_bytes(split(LLAMA_3))),
    "qwen": (models.BPE, normalizers.NFC(), as_bytes(split(LLAMA_3.replace("{1,3}", "")))),
    "llama-2": (lambda: models.BPE(**FALLBACK), SPACES_TO_METASPACE, None),
    "mistral": (
        lambda: models.BPE(**FALLBACK),
        None,
        pre.Metaspace(prepend_scheme="first", split=False),
    ),
    "gemma": (
        lambda: models.BPE(**FALLBACK),
        normalizers.Replace(" ", "▁"),
        pre.Split(" ", "merged_with_previous"),
    ),
    "metaspace words": (lambda: models.BPE(**FALLBACK), normalizers.NFKC(), pre.Metaspace()),
    "falcon": (
        models.BPE,
        None,
        pre.Sequence(
            [
                pre.Punctuation("contiguous"),
                pre.ByteLevel(add_prefix_space=False),
                pre.Digits(),
                split("[0-9][0-9][0-9]"),
            ]
        ),
    ),
    "custom regex": (models.BPE, None, as_bytes(split(r"^\w+|\p{Lu}\p{Ll}*|\d{2}|\s+(?=\S)|.$"))),
    "inverted regex": (models.BPE, None, as_bytes(split(r"\w+|[^\w\s]", "removed", invert=True))),
    "prefix space": (models.BPE, None, pre.ByteLevel(add_prefix_space=True)),
    "characters": (
        lambda: models.BPE(unk_token="<unk>"),
        normalizers.Lowercase(),
        pre.Whitespace(),
    ),
    "affixes": (
        lambda: models.BPE(unk_token="<unk>", fuse_unk=True, **AFFIXES),
        normalizers.NFKD(),
        pre.WhitespaceSplit(),
    ),
    "no unknown": (models.BPE, None, pre.Sequence([pre.Punctuation(), pre.Digits()])),
    "unigram": (models.Unigram, normalizers.NFKC(), pre.Metaspace()),
    "converted": (models.BPE, SPACES_TO_METASPACE, pre.Sequence([pre.Metaspace(split=False)])),
    "word level": (lambda: models.WordLevel(unk_token="<unk>"), None, pre.Whitespace()),
}


def trained(name):
    model, normalizer, pre_tokenizer = PIPELINES[name]
    tokenizer = Tokenizer(model())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    options = {
        "vocab_size": 900,
        "special_tokens": ["<unk>", "<s>", "</s>"],
        "show_progress": False,
    }
    if name == "unigram":
        trainer = trainers.UnigramTrainer(**options, unk_token="<unk>")
    elif name == "word level":
        trainer = trainers.WordLevelTrainer(**options)
    else:
        alphabet = pre.ByteLevel.alphabet() if "ByteLevel" in repr(pre_tokenizer) else []
        trainer = trainers.BpeTrainer(
            **options, initial_alphabet=alphabet, **(AFFIXES if name == "affixes" else {})
        )
    tokenizer.train_from_iterator([*real_texts(300), *FRAGMENTS[::2] * 3], trainer)
    content = json.loads(tokenizer.to_str())
    if content["model"].get("byte_fallback"):
        vocab = content["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.add_tokens([AddedToken("<tag>", normalized=False, lstrip=True)])
    return tokenizer


def encoded(encoder, texts):
    tokens, offsets = encoder.encode(texts)
    return ids_of(np.split(tokens, offsets[1:-1]))


def changed(change):
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    change(tokenizer)
    return write("changed.json", tokenizer.to_str())


def bert():
    return Tokenizer.from_file(hf_hub_download(HUB[6], "tokenizer.json"))
