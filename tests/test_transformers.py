"""Real models keep packed documents apart."""

import pytest
import torch
import transformers
from support import pack, real_texts
from tokbale import ArgumentError, Texts, TokbaleWarning
from tokbale.torch import Loader, RowDataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

# Those are the oldest that tokbale is tested with.
ALWAYS_LEAKS = transformers.__version__.startswith("4.") and torch.__version__ < "2.6"


def tiny_llama(vocab_size, attention="sdpa"):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    return LlamaForCausalLM(
        LlamaConfig(
            vocab_size=vocab_size, **sizes, initializer_range=0.3, attn_implementation=attention
        )
    )


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize(
    ("layout", "shift"), [("best-fit", False), ("best-fit", True), ("padded", False)]
)
@torch.no_grad()
def test_the_loss_on_packed_rows_is_the_loss_on_the_documents_alone(attention, layout, shift):
    bale = pack(Texts(text[:50] for text in real_texts(12)))
    model, documents = (
        tiny_llama(bale.vocab_size, attention),
        [torch.tensor([ids.tolist()]) for ids in bale["train"]],
    )
    alone = sum(model(ids, labels=ids).loss * (ids.numel() - 1) for ids in documents) / sum(
        ids.numel() - 1 for ids in documents
    )
    [batch] = Loader(bale["train"].rows(128, layout, shift=shift), 99)
    if ALWAYS_LEAKS and layout == "best-fit":
        with pytest.warns(TokbaleWarning, match="Upgrade torch"):
            arguments = batch.for_transformers()
        assert model(**arguments).loss.item() != pytest.approx(alone.item(), rel=1e-3)
        return
    arguments = batch.for_transformers()
    assert model(**arguments).loss.item() == pytest.approx(alone.item(), rel=1e-5)
    if layout == "best-fit":
        leaky = model(**arguments, attention_mask=torch.ones_like(batch["input_ids"])).loss
        assert leaky.item() != pytest.approx(alone.item(), rel=1e-3)


def test_flash_attention_and_state_space_arguments(bale):
    rows = bale["train"].rows(256)
    arguments = next(iter(Loader(rows, 4, shuffle=False))).for_transformers(
        flash_attention=True, seq_idx=True
    )
    expected = rows.batch(range(4), ["cu_seqlens", "max_seqlen", "segment_ids"])
    assert (
        arguments["cu_seq_lens_q"].tolist()
        == arguments["cu_seq_lens_k"].tolist()
        == expected["cu_seqlens"].tolist()
    )
    assert arguments["max_length_q"] == arguments["max_length_k"] == expected["max_seqlen"]
    assert arguments["seq_idx"].tolist() == expected["segment_ids"].tolist()
    assert (
        arguments["seq_idx"].dtype,
        arguments["cu_seq_lens_q"].dtype,
        type(arguments["max_length_q"]),
    ) == (torch.int32, torch.int32, int)


def test_packed_rows_without_positions_are_refused(bale):
    batch = next(
        iter(Loader(bale["train"].rows(16), 2, fields=["input_ids", "labels", "attention_mask"]))
    )
    with pytest.raises(ArgumentError, match="position_ids"):
        batch.to("cpu").for_transformers()


@pytest.mark.filterwarnings("ignore:with torch before 2.6")
@pytest.mark.parametrize("shift", [False, True])
def test_the_trainer_trains(bale, shift):
    data = RowDataset(bale["train"].rows(64, shift=shift))
    arguments = TrainingArguments(
        "out",
        max_steps=12,
        learning_rate=0.01,
        logging_steps=4,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
    )
    collator = data.collate_for_transformers if shift else data.collate
    trainer = Trainer(
        tiny_llama(bale.vocab_size), arguments, train_dataset=data, data_collator=collator
    )
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] - 0.5
