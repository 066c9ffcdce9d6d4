"""What `--chat` does with its options, its tokenizer and the rest of a pack."""

import json
import shutil
from pathlib import Path

import pytest
import tokbale
from chats import (
    CHATML,
    FORGED,
    SMOL2,
    SMOL3,
    TEMPLATES,
    TWO_TURNS,
    applied,
    assistant,
    call,
    chat,
    conversations,
    folder_of,
    in_transformers,
    marked,
    pack_chats,
    result,
    stored,
    supervised,
    system,
    tool,
    user,
    with_warnings,
)
from support import cli, contents, pack, write, write_jsonl
from tokbale import ArgumentError, DataError, FolderError, TokbaleWarning, TokenizerError


def tokenizer_with(config):
    """SmolLM2's, with another config."""
    Path("tok").mkdir(exist_ok=True)
    shutil.copy(folder_of(SMOL2) / "tokenizer.json", "tok")
    write("tok/tokenizer_config.json", json.dumps({"eos_token": "<|im_end|>", **config}))
    return "tok"


@pytest.mark.parametrize("name", [SMOL2, SMOL3])
def test_real_text_has_transformers_ids_under_the_tokenizers_own_template(name):
    records = conversations(300)
    bale = pack_chats(records, tokenizer=name)
    assert [ids for ids, _ in stored(bale)] == [applied(name, it)["input_ids"] for it in records]
    for turns, record in zip(supervised(bale), records, strict=True):
        answers = [message["content"] for message in record["messages"][1::2]]
        assert [turn.lstrip() for turn in turns] == [f"{it.lstrip()}<|im_end|>" for it in answers]
    bale.verify()


def test_the_command_in_the_manual_packs_from_the_hub():
    write_jsonl("chats.jsonl", [TWO_TURNS, chat(user(FORGED), assistant("z"))])
    done = cli("pack", "chats.jsonl", "-o", "sft", "--tokenizer", SMOL2, "--chat")
    assert "typed in 1 document stay text" in done.stderr
    assert "warning" not in done.stderr
    assert supervised(tokbale.open("sft")) == [["b<|im_end|>", "d<|im_end|>"], ["z<|im_end|>"]]


def test_train_on_chooses_the_turns():
    record = chat(
        user("a"), assistant("b", weight=0), user("c"), assistant("d"), user("e"), assistant("f")
    )
    assert supervised(pack_chats([record], train_on="last")) == [["f<|im_end|>"]]
    [everything] = marked(pack_chats([record], CHATML, train_on="all"))
    assert everything.startswith(
        "«<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n»b<|im_end|>«\n"
    )
    assert everything.endswith("f<|im_end|>\n»")


def test_a_flag_in_the_conversation_decides_where_the_prompt_ends():
    thinking = assistant("<think>\nHmm.\n</think>\nYes.")
    records = [
        chat(system("/no_think"), user("a"), assistant("b")),
        chat(system("Be brief. /no_think"), user("a"), assistant("b")),
        chat(user("a"), assistant("b"), chat_template_kwargs={"enable_thinking": False}),
        chat(system("/think"), user("a"), thinking),
    ]
    bale = pack_chats(records, tokenizer=SMOL3)
    assert supervised(bale) == [["b<|im_end|>"]] * 3 + [[f"{thinking['content']}<|im_end|>"]]
    assert [ids for ids, _ in stored(bale)] == [applied(SMOL3, it)["input_ids"] for it in records]


def test_a_template_that_looks_at_the_ends_of_texts_gets_them_as_they_are():
    record = chat(
        user("a"), assistant("b"), user("<tool_response>c</tool_response>"), assistant("d")
    )
    bale, _ = with_warnings(pack_chats, [record], "qwen3")
    template = (TEMPLATES / "qwen3.jinja").read_text()
    assert bale["train"][0].tolist() == applied(SMOL2, record, chat_template=template)["input_ids"]
    assert supervised(bale) == [["b<|im_end|>", "<think>\n\n</think>\n\nd<|im_end|>"]]

    shouting = CHATML.replace("m.content", "m.content + ('!' if m.content.endswith('b') else '')")
    assert supervised(pack_chats([TWO_TURNS], shouting)) == [["b!<|im_end|>", "d<|im_end|>"]]
    with pytest.raises(DataError, match=r"message 1: .* no telling where one ends"):
        pack_chats([chat(user("b"), assistant("b"))], shouting)


def test_a_template_without_markers_is_masked_and_warned_of():
    plain = (
        "{% for m in messages %}### {{ m.role|title }}:\n{{ m.content }}\n\n{% endfor %}"
        "{% if add_generation_prompt %}### Assistant:\n{% endif %}"
    )
    with pytest.warns(TokbaleWarning, match="in 1 record, .* no stop marker"):
        assert supervised(pack_chats([TWO_TURNS], plain)) == [["b", "d"]]
    with pytest.warns(TokbaleWarning, match="no stop marker"):
        [turns] = supervised(pack_chats([TWO_TURNS], "glm4moe"))
    assert [turn.split("\n")[-1] for turn in turns] == ["b<|user|>", "d"]


REASONED = chat(
    user("a"),
    assistant("b", reasoning_content="One."),
    user("c"),
    assistant("d", reasoning_content="Two."),
)


def test_dropped_reasoning_is_counted_and_rewritten_turns_point_to_split_turns():
    bale, warnings = with_warnings(pack_chats, [REASONED] * 3, "qwen3")
    assert "leaves out the reasoning of 3 messages" in warnings
    assert "in 3 records, the chat template renders an earlier turn" in warnings
    assert "--split-turns" in warnings
    assert bale.info()["dropped_reasoning"] == 3

    bale, warnings = with_warnings(pack_chats, [REASONED] * 3)
    assert "reasoning of 6 messages" in warnings
    assert "--split-turns" not in warnings
    for options in ({"train_on": "last"}, {"split_turns": True}):
        assert "dropped_reasoning" not in pack_chats([REASONED], "qwen3", **options).info()


def test_split_turns_gives_each_turn_the_context_that_it_would_be_generated_in():
    calling = assistant("", tool_calls=[call("f", {})])
    messages = [
        *REASONED["messages"],
        user("e"),
        calling,
        result("g", "f"),
        assistant("h", weight=0),
    ]
    bale = pack_chats([chat(user("x")), chat(*messages)], "qwen3", split_turns=True)
    options = {"chat_template": (TEMPLATES / "qwen3.jinja").read_text(), "tokenize": False}
    expected = []
    for turn in (1, 3, 5):
        prompt = applied(SMOL2, chat(*messages[:turn]), add_generation_prompt=True, **options)
        whole = applied(SMOL2, chat(*messages[: turn + 1]), **options)
        expected.append(f"{prompt}«{whole.removeprefix(prompt)[:-1]}»\n")
    assert marked(bale) == expected
    assert [bale["train"].origin(index) for index in range(3)] == [("chats.jsonl", 2)] * 3
    assert (bale.info()["read"], bale.info()["dropped"]) == (4, {"unsupervised": 1})


def lines_of(documents):
    return [documents.origin(index)[1] for index in range(len(documents))]


def test_dedup_and_splits_take_a_conversation_whole_also_when_its_turns_are_split():
    records = conversations(200)
    repeated = [*records, *({"conversations": it["messages"]} for it in records[:50])]
    options = {"dedup": True, "split": {"test": 0.3}}
    whole, turns = (pack_chats(repeated, split_turns=it, **options) for it in (False, True))
    assert whole.info()["dropped"] == {"duplicate": 50}
    for split in ("train", "test"):
        lines = lines_of(whole[split])
        counts = [len(records[line - 1]["messages"]) // 2 for line in lines]
        assert lines_of(turns[split]) == [
            line for line, n in zip(lines, counts, strict=True) for _ in range(n)
        ]

    # These share their first turn, or differ only in what is supervised.
    alike = [
        TWO_TURNS,
        chat(*TWO_TURNS["messages"][:3], assistant("e")),
        chat(*TWO_TURNS["messages"][:3], assistant("d", weight=0)),
    ]
    assert len(pack_chats(alike, dedup=True)["train"]) == 3
    assert len(pack_chats(alike[:2], dedup=True, split_turns=True)["train"]) == 4


def test_a_holdout_deals_whole_conversations_and_keeps_them_out_of_train():
    records = conversations(30)
    holdout = {"validation,test": write_jsonl("held.jsonl", records[:10])}
    bale = pack_chats(records, holdout=holdout, split_turns=True)
    lines = [sorted(set(lines_of(bale[split]))) for split in ("validation", "test", "train")]
    assert lines == [[1, 3, 5, 7, 9], [2, 4, 6, 8, 10], list(range(11, 31))]


def test_conditions_and_limits_choose_among_conversations():
    records = conversations(100)
    bale = pack_chats(records, where="number>=40", min_chars=600, max_docs=20)
    long = [
        it["number"] + 1
        for it in records[40:]
        if sum(len(m["content"]) for m in it["messages"]) >= 600
    ]
    assert lines_of(bale["train"]) == long[:20]


def test_the_bytes_are_the_same_at_any_thread_count_and_after_mending_a_bad_record(capsys):
    records = conversations(400) * 2
    options = {"dedup": True, "split": {"test": 0.2}, "split_turns": True, "unit_bytes": 20_000}
    expected = pack_chats(records, threads=1, out="one", **options)
    assert contents(pack_chats(records, threads=5, **options).path) == contents("one")
    assert (
        pack_chats(records, **{**options, "unit_bytes": None}).fingerprint == expected.fingerprint
    )

    source = Path("chats.jsonl")
    before, _, after = source.read_text().rpartition('"assistant"')
    source.write_text(f'{before}"assistint"{after}')
    options |= {"tokenizer": folder_of(SMOL2), "chat": True, "quiet": False}
    with pytest.raises(DataError, match="line 800"):
        pack(source, "two", **options)
    source.write_text(f'{before}"assistant"{after}')
    pack(source, "two", **options)
    assert "resuming with" in capsys.readouterr().err
    assert contents("two") == contents("one")


def test_the_fingerprint_covers_the_mask():
    bales = [pack_chats([TWO_TURNS], train_on=it) for it in ("assistant", "last", "all")]
    assert len({bale["train"][0].tobytes() for bale in bales}) == 1
    assert len({bale.fingerprint for bale in bales}) == 3


def test_a_bale_is_up_to_date_only_under_the_same_template_and_variables(capsys):
    pack_chats([TWO_TURNS], CHATML, out="sft")
    assert Path("sft/chat_template.jinja").read_text() == CHATML
    options = {"tokenizer": folder_of(SMOL2), "chat": True, "quiet": False}
    pack("chats.jsonl", "sft", chat_template=write("moved.jinja", CHATML), **options)
    assert "up to date" in capsys.readouterr().err
    for other in (
        {},
        {"chat_template": write("own.jinja", " " + CHATML)},
        {"chat_template": "moved.jinja", "template_var": {"a": 1}},
    ):
        with pytest.raises(FolderError, match="chat_template was"):
            pack("chats.jsonl", "sft", **options, **other)


def test_variables_come_from_the_tokenizer_the_flags_and_the_record():
    write("t.jinja", "{{ [eos_token, a, b, c, d, strftime_now('%d %b %Y')] }}" + CHATML)
    write_jsonl("a.jsonl", [TWO_TURNS, {**TWO_TURNS, "chat_template_kwargs": {"a": [1]}}])
    arguments = [
        "pack",
        "a.jsonl",
        "--tokenizer",
        folder_of(SMOL2),
        "--chat",
        "--chat-template",
        "t.jinja",
    ]
    arguments += [f"--template-var={it}" for it in ("a=false", "b=False", "c=2 Jan", "d=")]
    cli(*arguments, "-o", "one")
    cli(*arguments, "-o", "two", "--template-var", "date=2026-01-31")
    assert [
        text.partition("']")[0] for it in ("one", "two") for text in marked(tokbale.open(it))
    ] == [
        f"['<|im_end|>', {a}, False, '2 Jan', '', '{date}"
        for date in ("26 Jul 2024", "31 Jan 2026")
        for a in ("False", "[1]")
    ]


def test_the_template_is_found_where_transformers_finds_it():
    def first_words(tokenizer, records=(TWO_TURNS,)):
        return [text.split()[0] for text in marked(pack_chats(records, tokenizer=tokenizer))]

    named = [
        {"name": "default", "template": "usual " + CHATML},
        {"name": "tool_use", "template": "tools {{ tools }}" + CHATML},
    ]
    folder = tokenizer_with({"chat_template": named})
    assert first_words(folder, [TWO_TURNS, {**TWO_TURNS, "tools": [tool("f", "g")]}]) == [
        "usual",
        "tools",
    ]
    write("tok/chat_template.jinja", "file " + CHATML)
    assert first_words(folder) == ["file"]
    assert (
        pack_chats([TWO_TURNS], tokenizer=in_transformers(SMOL2))["train"][0].tolist()
        == applied(SMOL2, TWO_TURNS)["input_ids"]
    )


def test_a_template_that_rust_cannot_match_goes_through_jinja2_with_a_notice():
    odd = CHATML.replace("m.content", "m.content|wordwrap(100000)")
    with pytest.warns(TokbaleWarning, match="on 2 records, so Jinja2 rendered those"):
        bale = pack_chats([TWO_TURNS, chat(user("x y"), assistant("z"))], odd)
    assert supervised(bale) == [["b<|im_end|>", "d<|im_end|>"], ["z<|im_end|>"]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"tokenizer": "openai-community/gpt2"}, TokenizerError, "no chat template. Give one with"),
        ({"chat_template": "absent.jinja"}, tokbale.FileError, "absent.jinja"),
        ({"chat_template": CHATML}, ArgumentError, "path of a file"),
        ({"template": "{% if %}"}, TokenizerError, "own.jinja"),
        ({"eos": "<|im_end|>"}, ArgumentError, "--template-var eos_token"),
        ({"template_var": {"messages": []}}, ArgumentError, "cannot set messages"),
        ({"template_var": {"a": object()}}, ArgumentError, "only what JSON can hold"),
        ({"strip": True}, ArgumentError, "--strip is for plain text"),
        ({"transform": str.lower}, ArgumentError, "transform is for plain text"),
        ({"split_turns": True, "train_on": "all"}, ArgumentError, "not --train-on all"),
        ({"preference": True, "split_turns": True}, ArgumentError, "does not go with --preference"),
        ({"chat": False, "split_turns": True}, ArgumentError, "--split-turns is for --chat"),
        ({"chat": False, "train_on": "all"}, ArgumentError, "--train-on all is for --chat"),
    ],
)
def test_options_that_cannot_be_meant_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        pack_chats([TWO_TURNS], out="sft", **options)
    assert not Path("sft/manifest.json").exists()


def test_ids_and_times_on_messages_hide_no_duplicate():
    def record(number):
        calls = [call("f", {}, f"id{number}")]
        return chat(user("a", time=number), assistant("b", id=number, tool_calls=calls))

    assert len(pack_chats(map(record, range(9)), "qwen2_5", dedup=True)["train"]) == 1
