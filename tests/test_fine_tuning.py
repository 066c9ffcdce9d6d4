"""Losses on packed conversations and pairs equal those that transformers and trl give alone."""

import datasets
import pytest
import torch
from chats import SMOL2, folder_of
from support import pack
from test_transformers import tiny_llama
from tokbale import Texts
from tokbale.torch import Loader
from transformers import PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

ON_A_CPU = {
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "save_strategy": "no",
    "report_to": "none",
}
ANSWERS = ["Yes", "Not at all, sorry.", "It is 12, I think.", "Blue and\ngreen."]


def said(role, text):
    return {"role": role, "content": text}


@pytest.fixture(scope="module")
def tokenizer():
    return PreTrainedTokenizerFast.from_pretrained(folder_of(SMOL2))


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    records = []
    for number in range(7):
        messages = [said("system", "Help.")]
        for turn in range(1 + number % 2):
            answer = ANSWERS[(number + turn) % 4]
            messages += [said("user", f"Question {number}?"), said("assistant", answer)]
        records.append({"messages": messages})
    return pack(
        Texts(records), tmp_path_factory.mktemp("chats"), tokenizer=folder_of(SMOL2), chat=True
    )


@torch.no_grad()
def loss_one_by_one(model, documents):
    total = count = 0
    for number, ids in enumerate(documents):
        ids, mask = torch.tensor(ids.tolist()), torch.from_numpy(documents.mask(number))[1:]
        logits = model(ids[None]).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(logits[mask], ids[1:][mask], reduction="sum")
        count += mask.sum()
    return (total / count).item()


@pytest.mark.parametrize(
    "options", [{}, {"shift": True}, {"layout": "padded", "trim": True}], ids=str
)
@torch.no_grad()
def test_the_loss_on_packed_conversations_is_theirs_alone_at_any_micro_batch_size(chats, options):
    model, rows = tiny_llama(chats.vocab_size), chats["train"].rows(80, **options)
    assert 2 < len(rows) <= (7 if "trim" in options else 5)
    alone = loss_one_by_one(model, chats["train"])
    fields = ["input_ids", "targets" if rows.shift else "labels", "position_ids", "num_targets"]
    for size in (1, 2, 3, 7):
        batches = list(Loader(rows, size, fields=fields))
        targets = sum(batch["num_targets"] for batch in batches)
        losses = [
            model(**batch.for_transformers(), num_items_in_batch=targets).loss for batch in batches
        ]
        assert sum(losses).item() == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"layout": "padded", "trim": True}], ids=str)
def test_the_sft_trainer_trains_with_documents_kept_apart(chats, tokenizer, options):
    model, rows = tiny_llama(chats.vocab_size), chats["train"].rows(80, **options)
    alone, given = loss_one_by_one(model, chats["train"]), []
    model.register_forward_pre_hook(lambda *call: given.append(call[2]), with_kwargs=True)
    # Each step is all rows, in micro-batches of two.
    arguments = SFTConfig(
        "run",
        max_length=None,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=-(-len(rows) // 2),
        max_steps=2,
        learning_rate=0.01,
        logging_steps=1,
        **ON_A_CPU,
    )
    trainer = SFTTrainer(
        model, arguments, train_dataset=rows.to_datasets(), processing_class=tokenizer
    )
    trainer.train()
    first, second = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert first == pytest.approx(alone, rel=1e-5)
    assert second < first
    is_packed = not options
    assert {("position_ids" in call, "attention_mask" in call) for call in given} == {
        (is_packed, not is_packed)
    }


def dpo_loss(model, reference, batch, beta):
    def log_probability(model):
        logits = model(batch["input_ids"], batch["attention_mask"]).logits[:, :-1]
        of_next = logits.log_softmax(-1).gather(-1, batch["input_ids"][:, 1:, None])[..., 0]
        return (of_next * batch["completion_mask"][:, 1:]).sum(1)

    chosen, rejected = (log_probability(model) - log_probability(reference)).chunk(2)
    return -torch.nn.functional.logsigmoid(beta * (chosen - rejected)).mean()


@pytest.mark.parametrize("chat", [False, True])
@torch.no_grad()
def test_a_dpo_loss_from_pairs_is_trls_on_the_same_records(tokenizer, chat):
    # Some answers start alike, and without a template some join the prompt's last token.
    records = [
        {"prompt": "The sky is", "chosen": " blue.", "rejected": " green, I think."},
        {"prompt": "Two and two?\n", "chosen": "It is four.", "rejected": "It is five, or six."},
        {"prompt": "Say it: ", "chosen": "hello", "rejected": "No"},
        {"prompt": "A long walk", "chosen": "ing stick", "rejected": " home"},
    ]
    if chat:
        roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
        records = [{key: [said(roles[key], each[key])] for key in roles} for each in records]
    markers = {} if chat else {"bos": None, "eos": tokenizer.eos_token}
    bale = pack(Texts(records), tokenizer=folder_of(SMOL2), preference=True, chat=chat, **markers)
    [batch] = Loader(bale["train"].pairs(128, trim=True), 4, shuffle=False)

    model, reference = tiny_llama(bale.vocab_size), tiny_llama(bale.vocab_size)
    reference.lm_head.weight.mul_(0.5)
    ours = dpo_loss(model, reference, batch, beta=0.1).item()
    trainer = DPOTrainer(
        model,
        reference,
        DPOConfig("run", beta=0.1, **ON_A_CPU),
        train_dataset=datasets.Dataset.from_list(records),
        processing_class=tokenizer,
    )
    theirs = trainer.data_collator(list(trainer.train_dataset))
    assert ours == pytest.approx(trainer.compute_loss(model, theirs).item(), rel=1e-4)
    width = batch["input_ids"].shape[1]
    for name in ("input_ids", "attention_mask", "completion_mask"):
        assert batch[name].tolist() == theirs[name][:, :width].tolist()
