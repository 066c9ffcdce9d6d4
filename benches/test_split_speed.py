"""What a pre-tokenizer costs the whole `pack` process, beside GPT-2."""

import corpora
import vocabularies
from processes import pack_command, race, ratio
from vocabularies import GPT2, O200K_PATTERN, QWEN_PATTERN, byte_level_step, regex_step, with_steps

ROUNDS = 5

SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
TEKKEN = O200K_PATTERN.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace("{1,3}", "")
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES
    ),
]
DEEPSEEK_CODER = [
    r"[\r\n]",
    r"\s?\p{L}+",
    r"\s?\p{P}+",
    "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
]


def digits_step(individual):
    return {"type": "Digits", "individual_digits": individual}


def before_bytes(*patterns):
    return [*map(regex_step, patterns), byte_level_step()]


PRE_TOKENIZERS = {
    "Llama 3": before_bytes(QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")),
    "o200k": before_bytes(O200K_PATTERN),
    "Tekken": before_bytes(TEKKEN),
    "SmolLM2": [digits_step(True), byte_level_step(use_regex=True)],
    "Falcon": [
        {"type": "Punctuation", "behavior": "Contiguous"},
        byte_level_step(use_regex=True),
        digits_step(False),
        regex_step("[0-9][0-9][0-9]"),
    ],
    "DeepSeek V3": before_bytes(*DEEPSEEK_V3),
    "DeepSeek Coder": [*map(regex_step, DEEPSEEK_CODER), digits_step(True), byte_level_step()],
    "BLOOM": before_bytes(" ?[^(\\s|[.,!?…\u3002\uff0c\u3001\u0964\u06d4\u060c])]+"),
    "Gemma": [
        {**regex_step(" "), "pattern": {"String": " "}, "behavior": "MergedWithPrevious"},
        byte_level_step(),
    ],
    "Llama 3 with four digits": before_bytes(QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,4}|")),
}


def test_other_pre_tokenizers(folder, gpt2, report):
    """Each has GPT-2's vocabulary under it."""
    files = {"GPT-2": gpt2}
    for number, (name, steps) in enumerate(PRE_TOKENIZERS.items()):
        files[name] = with_steps(f"pre-tokenizer-{number}", GPT2, *steps)
    out, paths = folder / "out", corpora.all_corpora()
    commands = {
        name: pack_command(paths, out, file, "--eos=<|endoftext|>") for name, file in files.items()
    }
    found = race(commands, out, ROUNDS)
    for name in PRE_TOKENIZERS:
        times = ratio(found[name], found["GPT-2"])
        report(f"pack with the pre-tokenizer of {name}: {times:.2f} times GPT-2's time")


def test_sentencepiece_forms(folder, gpt2, report):
    files = {"Llama 2": vocabularies.like_llama_2(), "Mistral": vocabularies.like_mistral()}
    for number, (name, file) in enumerate(list(files.items())):
        files[f"{name} after add_tokens"] = vocabularies.after_add_tokens(f"added-{number}", file)
    out, paths = folder / "out", corpora.all_corpora()
    commands = {name: pack_command(paths, out, file, "--eos=</s>") for name, file in files.items()}
    found = race({"GPT-2": pack_command(paths, out, gpt2), **commands}, out, ROUNDS)
    for name in files:
        times = ratio(found[name], found["GPT-2"])
        report(f"pack with a BPE like {name}: {times:.2f} times GPT-2's time")
