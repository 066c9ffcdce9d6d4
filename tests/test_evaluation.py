"""`evaluate` and `leaks`, with real models."""

import math

import pytest
import tokbale
import torch
from support import TOKENIZER, pack, real_texts, write_jsonl
from test_transformers import tiny_llama
from tokbale import ArgumentError, Curriculum, Documents, Stage, Texts
from tokbale.torch import TextDataset, evaluate, leaks
from transformers import AutoConfig, AutoModelForCausalLM

TEXTS = [f"{text[:40]} é" for text in real_texts(12)]


@torch.no_grad()
def alone(model, documents, texts):
    """The loss, bits per byte and targets of each document by itself."""
    each = [torch.tensor([ids.tolist()]) for ids in documents]
    nats = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in each)
    targets, size = sum(ids.numel() - 1 for ids in each), len("".join(texts).encode())
    return pytest.approx((nats / targets, nats / math.log(2) / size, targets), rel=1e-5)


@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("layout", ["best-fit", "padded"])
def test_the_result_is_that_of_the_documents_alone(layout, shift):
    bale = pack(Texts(TEXTS))
    model = tiny_llama(bale.vocab_size)
    for part in (slice(None), slice(3, 8)):
        documents = bale["train"] if part == slice(None) else bale["train"][part]
        found = evaluate(model, documents.rows(96, layout, shift=shift), 5)
        assert found == alone(model, documents, TEXTS[part])


def test_a_curriculums_validation_and_a_bale_that_has_not_recorded_its_bytes():
    bales = {
        name: pack(Texts([name * 50]), holdout={"validation": write_jsonl(f"{name}.jsonl", texts)})
        for name, texts in (("a", TEXTS[:3]), ("b", TEXTS[3:]))
    }
    plan = Curriculum([Stage("one", bales, tokens=999, seq_len=96)], layout="best-fit")
    model = tiny_llama(bales["a"].vocab_size)
    documents = [ids for bale in bales.values() for ids in bale["validation"]]
    assert evaluate(model, plan.validation()["one"], 2) == alone(model, documents, TEXTS)

    old = tokbale.open(TOKENIZER.parent)["validation"]
    texts = map(old.text, range(len(old)))
    assert evaluate(model, old.rows(128, "padded"), 2) == alone(model, old, texts)


def test_dropout_is_off_and_each_module_gets_its_mode_back():
    bale = pack(Texts(TEXTS))
    model, rows = tiny_model("gpt2", vocab_size=bale.vocab_size), bale["train"].rows(32)
    model.transformer.drop.eval()
    assert evaluate(model, rows, 4) == evaluate(model, rows, 4)
    assert (model.training, model.transformer.drop.training) == (True, False)


def test_where_the_bytes_are_not_known_there_is_only_a_loss():
    def uniform(batch):
        return torch.zeros(*batch["segment_ids"].shape, 400)

    masked = pack(Texts([{"prompt": "a", "completion": " b"}]), completion=True)["train"]
    arrays = Documents.from_arrays(range(9), [0, 9])
    for rows in (masked.rows(16), arrays.rows(4), TextDataset(TEXTS, TOKENIZER, 8)):
        assert evaluate(uniform, rows, 2)[:2] == (pytest.approx(math.log(400)), None)
    for model, rows, why in [
        (uniform, arrays, "takes rows"),
        (len, arrays.rows(4), "logits"),
        ("gpt2", arrays.rows(4), "give a transformers"),
        (torch.nn.Embedding(9, 9), arrays.rows(4), "lambda batch"),
        (lambda batch: uniform(batch)[..., :7], arrays.rows(4), "the id 7"),
    ]:
        with pytest.raises(ArgumentError, match=why):
            evaluate(model, rows, 2)
    with pytest.raises(tokbale.DataError, match="nothing to predict"):
        evaluate(uniform, arrays.rows(1), 2)


EXPERTS = {"num_experts": 4, "num_local_experts": 4, "num_experts_per_tok": 2}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(["head_dim", "linear_key_head_dim", "linear_value_head_dim"], 16),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
}
GRANITE = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
OWN_SETTINGS = {
    "mixtral": EXPERTS,
    "mamba2": {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 8, "chunk_size": 8},
    "qwen3_next": {**EXPERTS, **LINEAR},
    "qwen3_5_text": LINEAR,
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], **GRANITE, **EXPERTS},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
}
APART = ["llama", "gpt2", "qwen2", "mistral", "mixtral", "gemma2", "gpt_neox", "phi3"]
LEAKING = ["mamba", "falcon_mamba", "jamba", "rwkv", "bloom", "mpt"]
NEEDING_A_KERNEL = ["mamba2", "qwen3_next", "qwen3_5_text", "lfm2", "granitemoehybrid"]


def tiny_model(kind, vocab_size=32):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    markers = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    own = OWN_SETTINGS.get(kind, {})
    config = AutoConfig.for_model(kind, vocab_size=vocab_size, **sizes, **heads, **markers, **own)
    return AutoModelForCausalLM.from_config(config)


@pytest.mark.parametrize("kind", APART + LEAKING + NEEDING_A_KERNEL)
def test_the_models_that_the_manual_lists(kind):
    model = tiny_model(kind)
    random_state = torch.get_rng_state()
    assert leaks(model) == leaks(model.bfloat16()) == (kind not in APART)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_function_is_checked_as_it_calls_its_model():
    model = tiny_model("llama")
    assert not leaks(lambda batch: model(**batch.for_transformers()))
    assert leaks(lambda batch: model(batch["input_ids"], position_ids=batch["position_ids"]))
    with pytest.raises(ArgumentError, match="do not depend"):
        leaks(lambda batch: torch.zeros(*batch["input_ids"].shape, 5))
