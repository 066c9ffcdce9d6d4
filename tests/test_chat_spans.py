"""Ids and masks under every template of the trl wheel, against transformers."""

import re
from collections import Counter

import numpy as np
import pytest
from chats import (
    SMOL2,
    SMOL3,
    TEMPLATES,
    applied,
    assistant,
    call,
    chat,
    in_transformers,
    pack_chats,
    result,
    stored,
    system,
    tool,
    user,
    with_warnings,
)

# A word that starts with A is the assistant's, one with R its reasoning, and one with X not its.
PLANTED = re.compile(r"[ARX]q\d+")
TOOLS = [tool("weather", "Xq90 tells the weather.")]
CASES = {
    "turns": chat(
        system("Xq1 rules."),
        user("Xq2, is x =  1?"),
        assistant("Aq3 says é 😀."),
        user("Xq4?"),
        assistant("Aq5\n\nsays more."),
    ),
    "no system": chat(user("Xq1?"), assistant("Aq2."), user("Xq3?"), assistant("Aq4.")),
    "one token": chat(user("a"), assistant("a"), user("a"), assistant("a"), user("Xq1")),
    "whitespace": chat(user(" Xq1 \n"), assistant("\n\n Aq2 "), user("Xq3"), assistant("  Aq4\n")),
    "parts": chat(
        user([{"type": "text", "text": "Xq1 "}, {"type": "text", "text": "Xq2"}]),
        assistant([{"type": "text", "text": "Aq3"}]),
    ),
    "reasoning": chat(
        user("Xq1"),
        assistant("Aq2", reasoning_content="Rq3 so."),
        user("Xq4"),
        assistant("Aq5", thinking="Rq6 so."),
    ),
    "inline reasoning": chat(
        user("Xq1"),
        assistant("<think>\nRq2 so.\n</think>\n\nAq3"),
        user("Xq4"),
        assistant("<think>\nRq5 so.\n</think>\n\nAq6"),
    ),
    "a call": chat(
        user("Xq1"),
        assistant("", tool_calls=[call("weather", {"city": "Aq2"})]),
        result("Xq3", "weather"),
        assistant("Aq4"),
        tools=TOOLS,
    ),
    "calls": chat(
        user("Xq1"),
        assistant(
            "Aq2",
            tool_calls=[call("weather", {"city": "Aq3"}), call("weather", {"n": 1.0}, "abcdefgh2")],
        ),
        result("Xq4", "weather"),
        result("Xq5", "weather", "abcdefgh2"),
        assistant("Aq6"),
        tools=TOOLS,
    ),
    "a call without tools": chat(
        user("Xq1"), assistant(None, tool_calls=[call("weather", '{"city": "Aq2"}')])
    ),
    "a call with no content": chat(
        user("Xq1"), assistant(None, tool_calls=[call("weather", {"city": "Aq2"})], reasoning="Rq3")
    ),
    "two in a row": chat(
        user("Xq1"), assistant("Aq2"), assistant("Aq3"), user("Xq4"), assistant("Aq5")
    ),
    "assistant first": chat(assistant("Aq1"), user("Xq2"), assistant("Aq3")),
    "empty question": chat(user(""), assistant("Aq1"), user(""), assistant("Aq2")),
    "empty answer": chat(user("Xq1"), assistant(""), user("Xq2"), assistant("Aq3")),
    "user last": chat(user("Xq1"), assistant("Aq2"), user("Xq3")),
}
# What a template prints for a shape that it does not take.
GARBLED = re.compile(r"""'text': '|"text": "|None|\\"city|\{'city'|\{'n'""")
# SmolLM3 has none, and Llama's templates need one.
VARIABLES = {"bos_token": "<|im_start|>"}
NAMES = sorted(path.stem for path in TEMPLATES.glob("*.jinja"))


class Rendering:
    """What transformers makes of a record."""

    def __init__(self, tokenizer, template, record):
        self.tokenizer, self.template, self.record = tokenizer, template, record
        self.text = self.render(record["messages"])

    def render(self, messages, **options):
        record = {**self.record, "messages": messages}
        try:
            return applied(
                self.tokenizer, record, chat_template=self.template, tokenize=False, **options
            )
        except Exception:
            return None

    def is_whole(self):
        """Whether every text has arrived as it was. Reasoning may be left out."""
        planted = set(PLANTED.findall(str(self.record)))
        needed = {word for word in planted if word[0] != "R"}
        arrived = self.text and needed <= set(PLANTED.findall(self.text))
        return arrived and not GARBLED.search(self.text[self.text.find("Xq1") :])

    def prompt_ends(self):
        """Where each generation prompt ends that the whole text goes on from."""
        messages = self.record["messages"]
        for index, message in enumerate(messages):
            if index and message["role"] == "assistant" != messages[index - 1]["role"]:
                prompt = self.render(messages[:index], add_generation_prompt=True)
                if prompt and self.text.startswith(prompt):
                    yield len(prompt)

    def tagged(self):
        options = {"return_assistant_tokens_mask": True, "chat_template": self.template}
        return applied(self.tokenizer, self.record, **options)["assistant_masks"]


def by_character(encoding, mask, length):
    characters = np.zeros(length, bool)
    for (start, end), is_supervised in zip(encoding.offsets, mask, strict=True):
        characters[start:end] |= bool(is_supervised)
    return characters


def runs(mask):
    return np.flatnonzero(np.diff(mask, prepend=0, append=0)).reshape(-1, 2).tolist()


def check_planted_words(record, text, characters):
    planted = PLANTED.findall(str(record))
    assert {word for word in planted if word[0] != "R"} <= set(PLANTED.findall(text))
    for word in PLANTED.finditer(text):
        assert set(characters[word.start() : word.end()]) == {word[0][0] != "X"}, word[0]


def check_starts(rendering, encoding, mask):
    """A turn starts with the token that holds the first character after its prompt."""
    ends = list(rendering.prompt_ends())
    for end in ends:
        first = encoding.char_to_token(end)
        follows_a_turn = any(start < first - 1 < stop for start, stop in runs(mask))
        assert mask[first]
        assert not mask[first - 1] or follows_a_turn
    return len(ends)


def check_tags(rendering, encoding, mask):
    """Whether the two differ in whitespace at most. Any other difference must have its reason."""
    text = rendering.text
    ours, theirs = (by_character(encoding, each, len(text)) for each in (mask, rendering.tagged()))
    prompt = rendering.render([user("Xq1")], add_generation_prompt=True).rpartition("Xq1")[2]
    only_tagged, only_ours = (
        [
            (text[start:end].strip(), end)
            for start, end in runs(one & ~other)
            if text[start:end].strip()
        ]
        for one, other in ((theirs, ours), (ours, theirs))
    )
    for stretch, end in only_tagged:
        # Some tags take in a part of the generation prompt, or an EOS after the stop marker.
        is_eos = (stretch, end) == ("<|im_end|>", len(text))
        assert is_eos or stretch in prompt or stretch in "<think>", stretch
    for stretch, end in only_ours:
        # Some leave out reasoning, or its tags, though the prompt does not have them.
        assert not re.search("[AX]q", stretch), stretch
        assert theirs[end : end + 3].any(), stretch
    return not (only_tagged or only_ours)


@pytest.fixture(scope="module")
def counts():
    """`pytest -s` shows them."""
    counts = Counter()
    yield counts
    print("", *(f"{count:6} {what}" for what, count in sorted(counts.items())), sep="\n")


@pytest.mark.parametrize("tokenizer", [SMOL2, SMOL3], ids=["SmolLM2", "SmolLM3"])
@pytest.mark.parametrize("name", NAMES)
def test_ids_and_masks_are_right_under_every_template(name, tokenizer, counts):
    template = (TEMPLATES / f"{name}.jinja").read_text("utf-8")
    options = {"on_error": "skip", "template_var": VARIABLES}
    bale, warnings = with_warnings(pack_chats, CASES.values(), name, tokenizer, **options)
    assert "Jinja2" not in warnings
    lines = (bale["train"].origin(index)[1] for index in range(len(bale["train"])))
    packed = dict(zip(lines, stored(bale), strict=True))
    backend = in_transformers(tokenizer).backend_tokenizer
    for line, (case, record) in enumerate(CASES.items(), 1):
        record = {**record, "chat_template_kwargs": VARIABLES}
        rendering = Rendering(tokenizer, template, record)
        # Else a fault in the asking would pass for a template's refusal.
        assert rendering.text or case != "no system" or name.startswith("llava")
        if line not in packed:
            assert not rendering.is_whole(), case
            counts["refused, where transformers fails or loses text"] += 1
            continue
        ids, mask = packed[line]
        text = backend.decode(ids, skip_special_tokens=False)
        encoding = backend.encode(text, add_special_tokens=False)
        assert encoding.ids == ids
        check_planted_words(record, text, by_character(encoding, mask, len(text)))
        if not rendering.is_whole():
            counts["respelt, where transformers fails or loses text"] += 1
            continue
        assert ids == applied(tokenizer, record, chat_template=template)["input_ids"], case
        counts["with transformers' ids"] += 1
        counts["turns that start where their prompt ends"] += check_starts(
            rendering, encoding, mask
        )
        if re.search(r"\{%-?\s*generation", template):
            is_equal = check_tags(rendering, encoding, mask)
            counts[
                "equal to their tags" if is_equal else "where the tags differ from the prompt"
            ] += 1


def test_there_are_many_templates_and_many_with_tags():
    assert len(NAMES) >= 202
    assert sum(name.endswith("_training") for name in NAMES) >= 94
