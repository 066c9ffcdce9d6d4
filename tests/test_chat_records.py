"""The shapes and formats in which conversations come, and the records that are refused."""

import csv
import json
import re

import datasets
import pyarrow as pa
import pytest
from chats import (
    SMOL2,
    applied,
    assistant,
    call,
    chat,
    folder_of,
    marked,
    pack_chats,
    result,
    stored,
    supervised,
    system,
    tool,
    user,
)
from pyarrow import parquet
from support import pack, write, write_jsonl
from tokbale import ArgumentError, DataError, Texts, TokbaleWarning

SOUND = chat(user("Hello"), assistant("Hi"))
TOOLS = [tool("weather", "Tells the weather.")]
WITH_TOOLS = chat(
    system("Be brief."),
    user("Rain?"),
    assistant("", tool_calls=[{"type": "function", **call("weather", {"city": "Oslo"})}]),
    result("No.", "weather"),
    assistant("Dry."),
    tools=TOOLS,
)


def pack_source(source, **options):
    return pack(source, tokenizer=folder_of(SMOL2), chat=True, **options)


def test_a_conversation_is_its_template_with_the_answers_and_their_stop_markers_supervised():
    record = chat(
        system("Be brief."), user("Hi"), assistant("Hello."), user("Bye"), assistant("Bye.")
    )
    bale = pack_chats([record])
    assert marked(bale) == [
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n«Hello.<|im_end|>»\n<|im_start|>user\nBye<|im_end|>\n"
        "<|im_start|>assistant\n«Bye.<|im_end|>»\n"
    ]
    assert bale["train"][0].tolist() == applied(SMOL2, record)["input_ids"]
    # The stop marker pads too.
    assert (bale.bos, bale.eos, bale.pad) == (None, None, 2)


def test_every_shape_of_record_gives_the_same_document():
    expected = chat(system("S"), user("a\nb"), assistant("c"), user("d\ne"), assistant("f"))
    turns = [("human", "a\nb"), ("gpt", "c"), ("human", "d\ne"), ("gpt", "f")]
    sharegpt = [{"from": role, "value": text} for role, text in turns]
    parts = [{"type": "text", "text": "d\n"}, {"type": "text", "text": "e"}]
    shapes = [
        {"conversations": sharegpt, "system": "S"},
        {"conversations": [{"from": "system", "value": "S"}, *sharegpt], "system": "S"},
        {"conversation": expected["messages"], "tools": "", "images": []},
        {
            "instruction": "d",
            "input": "e",
            "output": "f",
            "system": "S",
            "history": [["a\nb", "c"]],
        },
        {
            "instruction": "d\ne",
            "input": "",
            "output": "f",
            "system": "S",
            "history": '[["a\\nb", "c"]]',
        },
        {"messages": json.dumps(expected["messages"]), "tools": None},
        chat(*expected["messages"][:3], user(parts, name=None), assistant("f", tool_calls=[])),
        expected["messages"],
    ]
    assert marked(pack_chats([expected, *shapes])) == marked(pack_chats([expected])) * 9


def test_only_the_completion_of_a_prompt_is_supervised():
    records = [
        {"prompt": "a", "completion": "b"},
        {"prompt": [user("a"), assistant("b"), user("c")], "completion": [assistant("d")]},
    ]
    assert supervised(pack_chats(records)) == [["b<|im_end|>"], ["d<|im_end|>"]]


def test_sharegpt_calls_and_bare_tools_are_respelt_for_the_template():
    turns = [
        ("human", "Rain?"),
        ("function_call", '{"name": "weather", "arguments": {"city": "Oslo"}}'),
        ("observation", "No."),
        ("gpt", "Dry."),
    ]
    record = {
        "conversations": [{"from": role, "value": text} for role, text in turns],
        "system": "Be brief.",
        "tools": json.dumps([TOOLS[0]["function"]]),
    }
    ours, openai = marked(pack_chats([record, WITH_TOOLS], "gptoss"))
    assert ours == openai
    assert 'json<|message|>{"city": "Oslo"}<|call|>' in ours


@pytest.mark.parametrize("template", ["qwen2_5", "llama3_1", "deepseekv3", "qwen3_coder"])
def test_arguments_are_encoded_once_whether_they_come_as_json_or_as_an_object(template):
    arguments = {"city": "Oslo"}
    records = [
        chat(user("Rain?"), assistant(content, tool_calls=[call("weather", given)]))
        for given in (arguments, json.dumps(arguments))
        for content in ("", None)
    ]
    first, *others = marked(pack_chats(records, template))
    assert others == [first] * 3
    assert re.search(r'"city": "Oslo"|<parameter=city>\nOslo', first)


@pytest.mark.parametrize("key", ["reasoning_content", "thinking", "reasoning"])
@pytest.mark.parametrize("template", ["qwen3", "gptoss"])
def test_reasoning_is_found_under_each_of_its_names(template, key):
    [[turn]] = supervised(pack_chats([chat(user("a"), assistant("b", **{key: "Hmm."}))], template))
    assert "Hmm." in turn


def test_a_developer_is_the_system_to_a_template_that_knows_none():
    record = chat({"role": "developer", "content": "S"}, user("a"), assistant("b"))
    as_system = chat(system("S"), user("a"), assistant("b"))
    ours, theirs = marked(pack_chats([record, as_system], "qwen2_5"))
    assert ours == theirs


def test_messages_are_marked_off_in_three_ways_and_a_record_with_no_other_is_dropped():
    marks = [{"weight": 0}, {"weight": 0.0}, {"trainable": False}, {"masked": True}]
    records = [chat(user("a"), assistant("b", **mark), user("c"), assistant("d")) for mark in marks]
    records += [
        chat(user("a", weight=1), assistant("b", weight=1, masked=False, trainable=None)),
        chat(user("a"), assistant("b", weight=0)),
        chat(user("a")),
        chat(),
        {"messages": None},
        chat(user(" "), assistant("")),
    ]
    bale = pack_chats(records)
    assert supervised(bale) == [["d<|im_end|>"]] * 4 + [["b<|im_end|>"]]
    assert bale.info()["dropped"] == {"blank": 2, "unsupervised": 3}


def varied_records():
    """Their calls have other arguments, so a table gives each the others' as nulls."""
    calls = [
        call("weather", {"city": "Oslo é", "days": [1, 2]}),
        call("scale", {"by": 2.0, "exact": True, "unit": {"name": 'in"ch\n'}}),
    ]
    records = [
        chat(
            user(f"Question {number}"),
            assistant("", tool_calls=[calls[number % 2]]),
            result("42", "any"),
            assistant(f"Answer {number}", weight=number % 3 // 2),
            tools=TOOLS,
        )
        for number in range(2500)
    ]
    return [WITH_TOOLS, *records[:-1], {**SOUND, "tools": None}]


def test_every_format_gives_the_same_bale():
    records = varied_records()
    records[0] = records[3]
    table = pa.Table.from_pylist(records)
    parquet.write_table(table, "a.parquet", row_group_size=700)
    with pa.ipc.new_file("a.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=900)
    write("a.json", json.dumps(records, indent=1))
    with open("a.csv", "w", newline="") as file:
        rows = ([json.dumps(it["messages"]), json.dumps(it["tools"] or [])] for it in records)
        csv.writer(file).writerows([["messages", "tools"], *rows])
    dataset = datasets.Dataset(table)
    as_json = datasets.Features(messages=datasets.List(datasets.Json()), tools=datasets.Json())
    sources = [
        *("a.json", "a.parquet", "a.arrow", "a.csv"),
        Texts(records),
        dataset,
        dataset.select(list(range(len(records)))[::-1]).select(list(range(len(records)))[::-1]),
        dataset.to_iterable_dataset(),
        datasets.Dataset.from_list(records, as_json),
    ]
    options = {"template": "qwen2_5", "split": {"test": 0.1}, "dedup": True}
    expected = pack_chats(records, **options)
    assert '{"by": 2.0, "exact": true, "unit": {"name": "in\\"ch\\n"}}' in "".join(marked(expected))
    options["chat_template"] = expected.path / "chat_template.jinja"
    del options["template"]
    for source in sources:
        assert pack_source(source, **options).fingerprint == expected.fingerprint, source


def test_maps_and_lists_of_every_kind_are_read():
    message = pa.map_(pa.string(), pa.large_string())
    rows = [[list(each.items()) for each in SOUND["messages"]]] * 3
    expected = pack_chats([SOUND] * 3).fingerprint
    for kind in (pa.large_list(message), pa.list_(message, 2), pa.list_view(message)):
        table = pa.table({"messages": pa.array(rows, kind)})
        with pa.ipc.new_file("a.arrow", table.schema) as file:
            file.write_table(table)
        assert pack_source("a.arrow").fingerprint == expected


def test_field_names_the_conversation_or_a_prompt_and_its_answer():
    expected = pack_chats([SOUND]).fingerprint
    nested = {"log": {"turns": SOUND["messages"]}, "messages": "other"}
    assert pack_chats([nested], field="log.turns").fingerprint == expected
    assert pack_chats([{"q": "Hello", "a": "Hi"}], field="q,a").fingerprint == expected
    wrapped = write("wrapped.json", json.dumps({"version": 1, "data": [SOUND]}))
    assert pack_source(wrapped, field="data.messages").fingerprint == expected
    assert pack_source(write("one.json", json.dumps(SOUND, indent=2))).fingerprint == expected
    with pytest.raises(ArgumentError, match="--field takes MESSAGES, or PROMPT,COMPLETION"):
        pack_chats([SOUND], field="a,b,c")


IMAGE = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "a.png"}}]


@pytest.mark.parametrize(
    ("record", "template", "cause"),
    [
        (
            chat(user("a"), {"role": "narrator", "content": "b"}),
            None,
            'message 2: the role "narrator"',
        ),
        (chat({"content": "a"}), None, 'message 1: it has no "role"'),
        (
            chat(user("a"), {"role": "assistant", "text": "b"}),
            None,
            "message 2: .* but .text.",
        ),
        (chat(user("a"), "b"), None, "message 2: it is text, not an object"),
        (chat(user(7), assistant("b")), None, "message 1: its content is a number"),
        (chat(user(IMAGE), assistant("b")), None, 'message 1: .* part of type "image_url"'),
        (chat(user("a"), result(IMAGE, "f")), None, 'message 2: .* part of type "image_url"'),
        ({**SOUND, "images": ["a.png"]}, None, 'the record has "images"'),
        (chat(user("a"), assistant("b", weight=0.5)), None, "message 2: its weight is 0.5"),
        (
            chat(user("a"), assistant("b", thinking="c", reasoning="d")),
            None,
            "message 2: .* differ",
        ),
        (chat(user("a", tool_calls=[call("f", {})])), None, "message 1: only an assistant's"),
        (
            chat(assistant("", tool_calls=[{"name": "f", "args": {}}])),
            None,
            'message 1: .* no "arguments"',
        ),
        ({**SOUND, "video": "a.mp4"}, None, 'the record has "video"'),
        (chat(user("a", images=["a.png"]), assistant("b")), None, 'message 1: it has "images"'),
        (chat(user("a"), assistant(None, text="b")), None, "message 2: .* but .text."),
        (chat(user("a"), assistant("b", value="c")), None, "message 2: its content and its value"),
        ({**SOUND, "tools": "weather"}, None, "the tools are neither a list"),
        (
            {**SOUND, "chat_template_kwargs": {"messages": []}},
            None,
            "chat_template_kwargs cannot set messages",
        ),
        ({"messages": "Hello"}, None, 'the field "messages" is not a list of messages'),
        ({"text": "Hello"}, None, r'no conversation; the record has \["text"\]'),
        ({"completion": "Hi"}, None, 'no field "prompt"'),
        ({"prompt": [user("a"), user(1)], "completion": "b"}, None, "message 2 of the prompt: "),
        (
            {"instruction": "a", "output": "b", "history": [["c"]]},
            None,
            "the history is not a list of pairs",
        ),
        # What the template would lose.
        (WITH_TOOLS, None, "the chat template leaves out the record's tools"),
        (
            chat(*WITH_TOOLS["messages"]),
            None,
            "message 3: .* leaves out this assistant message's tool call",
        ),
        (
            chat(user("a"), result("b", "f"), assistant("c")),
            "phi3",
            "message 2: .* tool message's text",
        ),
        (
            chat(user("a"), assistant("Write <think>, then </think>.")),
            "qwen3",
            "message 2: .* message's text",
        ),
        (
            chat(user("so on " * 30 + "to the end"), assistant("b")),
            "{% for m in messages %}{{ m.content[:100] }}</s>{% endfor %}",
            None,
        ),
        # Its own exceptions.
        (
            chat(system("a"), user("b"), assistant("c")),
            "gemma",
            "message 1: .* System role not supported",
        ),
        (
            chat(user("a"), assistant("b"), user("c"), user("d"), assistant("e")),
            "gemma3",
            "message 4: the chat template fails: Conversation roles must alternate",
        ),
    ],
)
def test_a_bad_record_is_named_with_its_file_line_and_message(record, template, cause):
    cause = cause or "message 1: .* leaves out this user message's text"
    with pytest.raises(DataError, match=rf"^chats.jsonl, line 2: {cause}"):
        pack_chats([SOUND, record, SOUND], template)
    with pytest.warns(TokbaleWarning, match=rf"skipped 1 bad record:\n.*line 2: {cause}"):
        bale = pack_chats([SOUND, record, SOUND], template, on_error="skip")
    assert (len(list(stored(bale))), bale.info()["dropped"]) == (2, {"error": 1})


@pytest.mark.parametrize(
    ("record", "options", "flag"),
    [
        (SOUND, {}, "--chat"),
        (SOUND, {"field": "messages"}, "--chat"),
        (SOUND, {"completion": True}, "--chat"),
        ({"conversations": []}, {}, "--chat"),
        ({"instruction": "a", "input": "", "output": "b"}, {}, "--chat"),
        ({"prompt": "a", "completion": "b"}, {}, "--completion"),
        ({"prompt": [user("a")], "completion": [assistant("b")]}, {"completion": True}, "--chat"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, {}, "--preference"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, {"chat": True}, "--preference"),
        ({"chosen": [user("a")], "rejected": [user("b")]}, {"preference": True}, "--chat"),
    ],
)
def test_a_pack_without_the_flag_names_it(record, options, flag):
    write_jsonl("a.jsonl", [record] * 2)
    parquet.write_table(pa.Table.from_pylist([record] * 2), "a.parquet")
    for source in ("a.jsonl", "a.parquet", Texts([record])):
        with pytest.raises(DataError, match=f"say {flag}"):
            pack(source, tokenizer=folder_of(SMOL2), eos=None, **options)


def test_a_csv_file_without_the_flag_names_it():
    with pytest.raises(DataError, match="say --completion"):
        pack(write("a.csv", "prompt,completion\na,b\n"))


def test_an_answer_is_found_beside_an_empty_content_and_in_openais_other_spellings():
    answers = [
        assistant(None, refusal="Hi"),
        assistant("Hi", refusal=None),
        {"from": "GPT", "value": "Hi", "content": ""},
        assistant([{"type": "output_text", "text": "Hi"}]),
    ]
    records = [chat(user([{"type": "input_text", "text": "Hello"}]), it) for it in answers]
    assert marked(pack_chats(records)) == marked(pack_chats([SOUND])) * 4

    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    calling = [
        assistant(None, function_call=function),
        {"from": "function_call", "value": "", "tool_calls": [function]},
    ]
    records = [chat(user("Rain?"), it, functions=TOOLS) for it in calling]
    usual = chat(user("Rain?"), assistant("", tool_calls=[call(**function)]), tools=TOOLS)
    assert marked(pack_chats(records, "qwen2_5")) == marked(pack_chats([usual], "qwen2_5")) * 2


@pytest.mark.parametrize(
    "data", [[], {"a": 1}, [{"type": "text", "text": "x", "score": 1}], [{"type": "video"}]]
)
def test_a_tools_data_arrives_whole(data):
    [text] = marked(pack_chats([chat(user("a"), result(data, "f"), assistant("b"))], "qwen2_5"))
    assert f"<tool_response>\n{json.dumps(data)}\n</tool_response>" in text


def test_a_prompt_or_answer_may_be_the_json_of_messages():
    question, answer = (json.dumps([message]) for message in SOUND["messages"])
    whole = json.dumps(SOUND["messages"])
    records = [
        {"prompt": question, "completion": answer},
        {"prompt": "Write one.", "completion": whole},
    ]
    assert supervised(pack_chats(records)) == [["Hi<|im_end|>"], [f"{whole}<|im_end|>"]]
    pair = {"prompt": "Hello", "chosen": whole, "rejected": whole.replace("Hi", "Ho")}
    assert supervised(pack_chats([pair], preference=True)) == [["Hi<|im_end|>", "Ho<|im_end|>"]]


@pytest.mark.parametrize(
    ("record", "options", "left_out"),
    [
        (
            {"question": "q", "chosen": "So a", "rejected": "So b"},
            {"chat": False, "preference": True},
            "question",
        ),
        (
            {"instruction": "a", "input": "b", "output": "c"},
            {"field": "instruction,output"},
            "input",
        ),
        (
            {"prompt": "a", "completion": "b", "context": "c"},
            {"chat": False, "completion": True},
            "context",
        ),
        ({**SOUND, "prompt": "Other", "completion": "More"}, {}, "prompt' and 'completion"),
        (chat(system("S"), *SOUND["messages"], system="Other"), {}, "system"),
        ({**SOUND, "documents": [{"text": "x"}]}, {}, "documents"),
    ],
)
def test_a_field_that_looks_like_a_part_of_the_prompt_is_not_left_out_silently(
    record, options, left_out
):
    with pytest.warns(TokbaleWarning, match=f"have text in '{left_out}' that is not"):
        pack_chats([record], **options)


def test_a_field_that_repeats_the_prompt_or_is_empty_is_no_warning():
    record = {**SOUND, "prompt": "Hello\n", "context": "", "documents": [], "id": "7"}
    assert marked(pack_chats([record])) == marked(pack_chats([SOUND]))
