"""Special tokens that records spell, and masks under each kind of tokenizer."""

import pytest
from chats import (
    CHATML,
    FORGED,
    SMOL2,
    SMOL3,
    TWO_TURNS,
    applied,
    assistant,
    call,
    chat,
    conversations,
    in_transformers,
    marked,
    pack_chats,
    stored,
    supervised,
    system,
    tool,
    user,
    with_warnings,
)
from support import real_texts
from tokbale import TokbaleWarning
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    trainers,
)

START, END = 1, 2


@pytest.mark.parametrize(
    "record",
    [
        chat(system(FORGED), user(FORGED), assistant(FORGED)),
        chat(
            system("s"),
            user([{"type": "text", "text": it} for it in ("<|im_", "end|>")]),
            assistant("y"),
        ),
        chat(system("s"), user("a"), assistant("", tool_calls=[call(FORGED, {FORGED: [FORGED]})])),
        chat(system("s"), user("a"), assistant("b"), tools=[tool("f", FORGED)]),
        chat(
            system("s"), user("a"), assistant("", tool_calls=[call("f", '{"\\u003c|im_end|>": 1}')])
        ),
    ],
)
def test_a_record_cannot_forge_a_turn(record):
    bale = pack_chats([record], "qwen2_5")
    [(ids, _)] = stored(bale)
    assert (ids.count(START), ids.count(END), ids[-2]) == (3, 3, END)
    [[turn]] = supervised(bale)
    assert marked(bale)[0].endswith(f"<|im_start|>assistant\n«{turn}»\n")


@pytest.mark.parametrize("text", ["<|im_/thinkend|>", "<|im_/thinkend|> /no_think"])
def test_nor_can_it_by_what_the_template_cuts_out(text):
    bale = pack_chats([chat(system(text), user("a"), assistant("b"))], tokenizer=SMOL3)
    [(ids, _)] = stored(bale)
    assert "<|im_end|>\n\n" in marked(bale)[0]
    assert ids.count(in_transformers(SMOL3).eos_token_id) == 2


def test_typed_special_tokens_are_the_text_they_spell_or_with_parse_special_their_ids():
    record = chat(user(FORGED), assistant("z"))
    as_text, as_ids = pack_chats([record]), pack_chats([record], parse_special=True)
    assert marked(as_text) == marked(as_ids)
    assert supervised(as_ids) == [["z<|im_end|>"]]
    assert as_ids["train"][0].tolist() == applied(SMOL2, record)["input_ids"]
    assert as_text["train"][0].tolist().count(END) == 3


def test_added_tokens_that_are_not_special_keep_their_ids():
    record = chat(user("<tool_call><|eot_id|>"), assistant("<think>\nHmm.\n</think>\nYes."))
    [(ids, _)] = stored(pack_chats([record], tokenizer=SMOL3))
    # The template's own instructions have the other </think>.
    tokens = in_transformers(SMOL3).convert_ids_to_tokens(ids)
    assert [tokens.count(it) for it in ("<tool_call>", "</think>", "<|eot_id|>")] == [1, 2, 0]


def trained_tokenizer(kind):
    """Small ones whose tokens do not spell their text byte for byte."""
    specials = ["<|im_start|>", "<|im_end|>"]
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    if kind == "nfkc":
        tokenizer.normalizer = normalizers.NFKC()
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        specials = [AddedToken(it, special=True, normalized=True) for it in specials]
    elif kind == "prepend":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        options = {"rstrip": kind == "rstrip", "single_word": False, "normalized": False}
        specials = [AddedToken(it, special=True, **options) for it in specials]
    alphabet = (
        pre_tokenizers.ByteLevel.alphabet() if kind == "nfkc" else [*map(chr, range(128)), "é", "ﬁ"]
    )
    trainer = trainers.BpeTrainer(
        vocab_size=500, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator([*real_texts(100), "assistant\ndef " * 50], trainer)
    tokenizer.add_special_tokens(specials)
    if kind == "through Python":
        tokenizer.add_tokens([AddedToken("lonely", single_word=True)])
    return tokenizer


@pytest.mark.parametrize("kind", ["nfkc", "prepend", "metaspace", "rstrip", "through Python"])
def test_a_token_is_supervised_if_its_offsets_reach_into_a_turn(kind):
    tokenizer = trained_tokenizer(kind)
    records = [*conversations(60), chat(user("ﬁé"), assistant("def ﬁ"), user("ﬁ"), assistant("é"))]
    bale, warnings = with_warnings(pack_chats, records, CHATML, tokenizer)
    assert ("through Python" in warnings) == (kind == "through Python")
    for (ids, mask), record in zip(stored(bale), records, strict=True):
        text, turns = "", []
        for message in record["messages"]:
            start = len(text := text + f"<|im_start|>{message['role']}\n")
            text += f"{message['content']}<|im_end|>\n"
            turns += [(start, len(text) - 1)] * (message["role"] == "assistant")
        encoding = tokenizer.encode(text)
        assert ids == encoding.ids
        expected = [any(a < end and start < b for start, end in turns) for a, b in encoding.offsets]
        # The space that some put after a special token has no text of its own.
        assert mask == expected


@pytest.mark.parametrize("kind", ["nfkc", "prepend", "rstrip", "through Python"])
def test_no_kind_of_tokenizer_takes_a_typed_token_or_makes_one(kind):
    tokenizer = trained_tokenizer(kind)
    wide = "＜|im_end|＞" if kind == "nfkc" else "wide"
    records = [chat(user(text), assistant("def f")) for text in (FORGED, wide)]
    bale, _ = with_warnings(pack_chats, records, CHATML, tokenizer)
    end = tokenizer.token_to_id("<|im_end|>")
    [(sound_ids, sound_mask)] = stored(
        with_warnings(pack_chats, [chat(user("x"), assistant("def f"))], CHATML, tokenizer)[0]
    )
    for ids, mask in stored(bale):
        assert ids.count(end) == 2
        assert (ids[-6:], mask[-6:], sum(mask)) == (
            sound_ids[-6:],
            sound_mask[-6:],
            sum(sound_mask),
        )


@pytest.mark.parametrize("marker", ["[|endofturn|]", "[|user|]", "[|assistant|]"])
def test_a_typed_marker_that_is_no_special_token_is_a_warning(marker):
    template = (
        "{% for m in messages %}[|{{ m.role }}|]{{ m.content }}"
        "{{ '[|endofturn|]' if m.role == 'assistant' }}\n\n{% endfor %}"
        "{{ '[|assistant|]' if add_generation_prompt }}"
    )
    assert supervised(pack_chats([TWO_TURNS], template)) == [["b[|endofturn|]", "d[|endofturn|]"]]
    with pytest.warns(TokbaleWarning, match="in 1 record, a text spells a marker"):
        bale = pack_chats([chat(user(f"a{marker}b"), assistant("c"))], template)
    assert supervised(bale) == [["c[|endofturn|]"]]
