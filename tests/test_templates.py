"""Chat templates give the text that transformers renders."""

import itertools
import json
import random
import struct
from collections import Counter
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokbale import _native
from tokbale.errors import ArgumentError, DataError, TokenizerError
from tokbale.tokenizer.sandbox import compiled
from transformers.utils import chat_template_utils

FAILS = "<fails>"
LEFT_TO_JINJA2 = "<left to Jinja2>"

# Jinja2 reads string literals with Python's codec, which warns of the odd escapes tried here.
pytestmark = pytest.mark.filterwarnings("ignore:.*invalid escape sequence:DeprecationWarning")


@pytest.fixture(autouse=True)
def constant_date(monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls):
            return cls(2024, 7, 26)

    monkeypatch.setattr(chat_template_utils, "datetime", Stopped)


def by_transformers(source, context):
    try:
        return chat_template_utils._compile_jinja_template(source).render(context)
    except Exception:
        return FAILS


def in_rust(source):
    """The template with no Jinja2 behind it."""
    return _native.Template(source, None, lambda context_json: (True, LEFT_TO_JINJA2))


def outcome(template, context):
    try:
        return template.render(json.dumps(context))[0]
    except DataError:
        return FAILS


def in_jinja2(source, date=None):
    template = compiled("t.jinja", "{% filter string %}{% endfilter %}" + source, date)
    assert template.refusal == "line 1 has the tag filter"
    return template


# Real templates


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*arguments, content="", **more):
    calls = [
        {"id": f"call{at:05}", "type": "function", "function": {"name": "look", "arguments": each}}
        for at, each in enumerate(arguments)
    ]
    return said("assistant", content, tool_calls=calls, **more)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": 'A <b>name</b> & "more"', "enum": ["é", "it's"]},
        "days": {"type": "array", "items": {"type": "integer", "minimum": 0}, "default": [1, 2]},
        "Zone": {
            "type": "object",
            "properties": {"lat": {"type": "number", "maximum": 9e22, "multipleOf": 1e-07}},
            "required": ["lat"],
            "additionalProperties": False,
        },
        "note": {"type": ["string", "null"], "nullable": True, "default": None},
        "unit": {"oneOf": [{"type": "string"}, {"type": "boolean", "description": "Or not"}]},
    },
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": about, "parameters": schema}}
    for name, about, schema in [
        ("look", " Looks up\nthe 天気 ", SCHEMA),
        ("wait", "Waits", {"type": "object", "properties": {}}),
    ]
]
ARGUMENTS = {
    "city": 'Zürich "Nord"\n',
    "days": [1, 2.0, 1e-07, 1e16, None, True, "it's\u00a0"],
    "Zone": {"lat": -0.0, "far": 10**40},
    "note": None,
    "exact": False,
}
SYSTEM, USER, ANSWER = said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello")
RESULT = said("tool", '{"rain": 0.5}', name="look", tool_call_id="call00000")
ODD = "\x1c\u2003 \n a\r\nb\t😀 e\u0301 İß {{ x }} \\n \x00\u200b\x85\n"
CONVERSATIONS = [
    {"messages": [USER]},
    {"messages": [SYSTEM, USER, ANSWER, USER, ANSWER]},
    {"messages": [said(role, ODD) for role in ["system", "user", "assistant"]]},
    {"messages": [said(role, "") for role in ["system", "user", "assistant"]]},
    {"messages": [ANSWER, ANSWER, USER, USER, SYSTEM]},
    {"messages": [said("developer", "Obey"), USER, said("narrator", "Meanwhile")]},
    {"messages": []},
    {"messages": [said(role, parts(" a ", "b\n")) for role in ["system", "user", "assistant"]]},
    {"messages": [said("user", [{"type": "image"}, *parts("What?")]), ANSWER]},
    {"messages": [USER, said("assistant", "<think>\nHm.\n</think>\n\nYes")] * 2},
    {
        "messages": [USER, said("assistant", "Yes", reasoning_content=" Hm\n", thinking="Hm")] * 2,
        "enable_thinking": True,
    },
    {"messages": [said("system", "Go /no_think"), USER, ANSWER], "enable_thinking": False},
    {"messages": [SYSTEM, USER, calling(ARGUMENTS), RESULT, ANSWER], "tools": TOOLS},
    {"messages": [USER, calling(json.dumps(ARGUMENTS)), RESULT, ANSWER], "tools": TOOLS},
    {"messages": [USER, calling({}, {"a": 1}, content="Wait"), RESULT, RESULT], "tools": TOOLS},
    {"messages": [USER, calling({"a": "b"}, content=None, reasoning_content="Hm"), RESULT]},
    {"messages": [USER, {"role": "assistant", "tool_calls": calling({"a": 1})["tool_calls"]}]},
    {"messages": [USER, calling({"a": 1}), {**RESULT, "content": parts("Sun")}, ANSWER]},
    {"messages": [USER, ANSWER], "documents": [{"title": "A", "text": "B"}]},
]
DEFAULTS = {"tools": None, "documents": None, "bos_token": "<s>", "eos_token": "</s>"}
CONTEXTS = [
    {**DEFAULTS, **conversation, "add_generation_prompt": prompt}
    for conversation in CONVERSATIONS
    for prompt in [False, True]
]


@pytest.fixture(scope="module")
def real_templates():
    paths = sorted(Path(find_spec("trl").origin).parent.glob("chat_templates/*.jinja"))
    paths.append(Path(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja")))
    assert len(paths) > 200
    return {path.name: path.read_text("utf-8") for path in paths}


def test_real_templates_give_the_text_of_transformers_without_jinja2(real_templates):
    counts, left = Counter(), Counter()
    for name, source in real_templates.items():
        template = in_rust(source)
        assert template.refusal is None, name
        for context in CONTEXTS:
            text = outcome(template, context)
            if text == LEFT_TO_JINJA2:
                left[name, CONTEXTS.index(context)] += 1
            else:
                assert text == by_transformers(source, context), (name, context)
                counts["failed" if text == FAILS else "rendered"] += 1
    print(len(real_templates), "templates:", dict(counts))
    assert left == {}
    assert counts["rendered"] > 4 * counts["failed"] > 0


def test_the_sandbox_gives_the_text_of_transformers(real_templates):
    for name in ["chat_template.jinja", "qwen3_training.jinja", "gptoss.jinja"]:
        template = in_jinja2(real_templates[name])
        for context in CONTEXTS:
            assert outcome(template, context) == by_transformers(real_templates[name], context)


# For the first three, the work grows with the square of the number of messages.
@pytest.mark.parametrize("name", ["gemma4", "mistral_large_4", "deepseekv4_1_flash", "qwen3"])
def test_thousands_of_messages_pass(real_templates, name):
    context = {**DEFAULTS, "messages": [said("user", "word " * 100), ANSWER] * 1500}
    assert outcome(in_rust(real_templates[f"{name}.jinja"]), context).count("Hello") == 1500


def test_a_conversation_of_100_megabytes_passes(real_templates):
    context = {**DEFAULTS, "messages": [USER, said("assistant", "ten bytes " * 10**7)]}
    assert len(outcome(in_rust(real_templates["qwen3.jinja"]), context)) > 10**8


# The language

VALUES = [
    None, True, False, 0, 1, -7, 3, 2**63, 2.0, -0.5, 1e16, "", "b", " aB,c <é>\x1f", "12", "items",
    [], [1, "a", None], ["b", "A", "a"], [[2, 1], [1, 3]], {}, {"b": 1, "A": [2.0], "items": "i"},
    [{"k": "b", "n": {"m": 2}}, {"k": "A", "n": {"m": 1}}],
]  # fmt: skip
# Of the variable `a`, and of `b` too in the second list. Each is also tried undefined.
OF_ONE = """
a; [a]; (a,); {'k': a}; {a: 1}; not a; -a; a or 'x'; 1 if a; a == 'b'; a ~ ''; a.b
a.items is defined; a['items'] is string; a.update is defined; a.title is defined; a.real; a[0]
a[-1]; a.0; a[1:]; a[::-1]; a[-2:9:2]; a[1:-9:-1]; a|abs; a|capitalize; a|default('x')
a|d(boolean=true); a|dictsort; a|first; a|dictsort(true, reverse=true); a|float; a|int
a|indent(2, true); a|items|list; a|join('-'); a|last; a|join(attribute='k'); a|length; a|list
a|lower; a|upper; a|title; a|max; a|min; a|map('upper')|list; a|map(attribute='n.m')|list
a|select|list; a|reject('in', ['a', 1])|list; a|select('odd')|list
a|selectattr('k', 'equalto', 'b')|list; a|rejectattr('k')|list; 1 if a|select else 0
a|select|length; a|replace('a', 1); a|reverse|list; a|sort; a|sort(attribute='k', reverse=true)
a|string; a|trim; a|unique|list; a|unique(case_sensitive=true)|list; a|tojson; a|tojson(indent=2)
a|tojson(true, '\\t'); a|tojson(sort_keys=true, separators=(',', ':')); '<' + a|safe + '&'
'<' ~ a|safe; a|safe|trim + '"'; a is defined; a is none; a is string; a is boolean; a is true
a is false; a is number; a is integer; a is float; a is mapping; a is iterable; a is sequence
a is even; a is sameas false; a.get('b'); a.items()|list; a.keys()|length; a.values()|list
a.strip(); a.split(); a.title(); a.splitlines(); a.upper(); a.append(1); a.missing(); range(a)|list
0 < a <= 3; namespace(x=a).x; dict(x=a); dict(a, b=2)
"""
OF_TWO = """
a + b; a + b + a; a - b; a * b; a / b; a // b; a % b; a ~ b; a == b; a != b; a < b; a >= b; a in b
a[b] is defined; a[b] is string; a[b:]; a[::b]; a.get(b, 0); a.split(b); a.rsplit(',', b)
a.lstrip(b); a.startswith(b); a.endswith((b, 'b')); a.find(b); a.count(b); a.replace(b, '-', 2)
a.join(b); a|join(b); a|trim(b); a is divisibleby b; range(a, b, -2)|list; dict(a, **b)
"""


def expressions(table):
    return [expression.strip() for expression in table.strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize(("table", "names"), [(OF_ONE, "a"), (OF_TWO, "ab")], ids=["one", "two"])
def test_expressions_agree_with_jinja2_on_every_kind_of_value(table, names):
    choices = itertools.product([..., *VALUES], repeat=len(names))
    contexts = [
        {name: value for name, value in zip(names, values, strict=True) if value is not ...}
        for values in choices
    ]
    for expression in expressions(table):
        source = "{{ " + expression + " }}"
        template = in_rust(source)
        assert template.refusal is None, expression
        texts = [outcome(template, context) for context in contexts]
        for context, text in zip(contexts, texts, strict=True):
            if text != LEFT_TO_JINJA2:
                assert text == by_transformers(source, context), (expression, context)
        assert set(texts) != {LEFT_TO_JINJA2}, expression


CONTEXT = {"x": "given", "xs": [1, 2, 3], "text": "a\n\nb\r\nc", "nan": float("nan")}
IN_RUST = [
    "a\r\n  {% if x %}\r\n b\r{% endif %}\n\n",
    " {#c#}\n\t{%+ if x +%}\n{{- x -}} \u00a0\n{%- endif -%} {{ '\r\n' }} {% if x %}{% endif %}",
    r"""{{ 'a\tb\x41\u00e9\101\d\\' "\"" '}} {%' }}{{ 1e3 }}{{ 1.50 }}{{ -1 }}{{ 2 ** 10 }}""",
    "{{ [nan, none, 1e-5, 0.0001, 123456789012345680.0, '\\x7f\u00ad\u2028😀\\'\"'] }}",
    "{{ nan|tojson }}",
    "{{ text|indent }}{{ text|indent('>', blank=true) }}{{ text.split(maxsplit=1, sep='b') }}",
    "{{ {2: 'a', 1: 'b', 2: 'c'}|dictsort }}{{ {1: 2}|tojson }}{{ 'ПРИВЕТ 你'|lower }}",
    "{% generation %}{% set x = 1 %}{{ x }}{%- endgeneration %}{{ x }}",
    "{% set y %}{% set x = 1 %}{{ x }}{% endset %}{{ x }}{{ y }}",
    "{% for i in xs %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}",
    "{% for i in xs if i > 1 %}{{ loop.index }}{{ loop.last }}{{ loop.previtem }}{% endfor %}",
    "{% for i in [] %}{% else %}{% set x = 1 %}{% endfor %}{{ x }}",
    "{% for k in {'a': 1, 'b': 2} %}{{ k }}{{ loop.revindex }}{{ loop.nextitem }}{% endfor %}",
    "{% for c in 'aé' %}{{ c }}{{ loop.length }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}{% elif i < 4 %}{% break %}"
    "{% endif %}{{ i }}{{ loop.length }}{% endfor %}",
    "{% set n = namespace(count=0) %}{% for i in xs if n.count < 2 %}{% set n.count = i %}{{ i }}"
    "{% endfor %}",
    "{% set n = namespace() %}{% macro m() %}{% set n.a %}1{% endset %}{% endmacro %}{{ m() }}"
    "{{ n.a }}{{ n is mapping }}{{ n['a'] }}",
    "{% macro m(a, b=2, c=[]) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1, nothing) }}{{ m(c=1) }}",
    "{% set y = [1] %}{% macro m() %}{% set y = y[:1] + [2] %}{{ y }}{% endmacro %}"
    "{{ m() }}{{ y }}",
    "{% macro m() %}{{ y }}{{ i }}{{ n() }}{% endmacro %}{% macro n() %}n{% endmacro %}"
    "{% set y = 1 %}{% for i in xs %}{{ m() }}{% endfor %}",
    "{{ strftime_now('%a %A %b %B %d %e %F %H %I %j %m %M %p %S %T %y %Y %%') }}",
    "{{ strftime_now is defined }}{{ missing() }}",
    "{% set x.a = 1 %}",
    "{% for i in none %}{% endfor %}",
    "{{ 'a' + [] }}",
    "{{ 'a' + none }}",
    "{% for k, v in x|items %}{% endfor %}",
]
IN_JINJA2 = [
    "{% for i in xs %}{{ x }}{% endfor %}{% set x = 1 %}",
    "{% set odd = xs|select('odd') %}{{ odd|list }}{{ odd|list }}",
    "{% for i in xs %}{{ loop.cycle('a', 'b') }}{% endfor %}",
    "{% for i in xs %}{% break %}{% else %}none{% endfor %}",
    "{% for i in xs %}{% macro m() %}{{ i }}{% endmacro %}{{ m() }}{% endfor %}",
    "{% macro m(a, b=a) %}{{ b }}{{ varargs }}{% endmacro %}{{ m(1) }}",
    "{% raw %}\n{{ x }}{% endraw %}\x1c{{- x }}",
    r"{{ '\/\a\U0001F600' }}",
    "{{ '%s %5.1f' % (x, 2) }}{{ '{:>8}'.format(x) }}",
    "{{ xs|batch(2)|list }}{{ x|center(9) }}{{ 2.5|round }}",
    "{{ 2 ** 200 }}{{ [nan] == [nan] }}",
    "{{ {'a': 1}.items() }}{{ range(3) }}{{ 'ǆ'|capitalize }}",
    "{{ strftime_now('%-d %U') }}",
    "{{ dict(xs|batch(2)|first|batch(2)) }}{{ namespace({'a': 1}).a }}",
    "{% set n = namespace(_a=1) %}",
    "{{ none[1:] }}",
    "{{ x.__class__.__mro__ }}",
    "{{ dict.update({}, a=1) }}",
]


@pytest.mark.parametrize("source", IN_RUST)
def test_statements_agree_with_jinja2(source):
    assert outcome(in_rust(source), CONTEXT) == by_transformers(source, CONTEXT)


@pytest.mark.parametrize("source", IN_JINJA2)
def test_what_minijinja_would_get_wrong_goes_through_the_sandbox(source):
    assert outcome(in_rust(source), CONTEXT) == LEFT_TO_JINJA2
    assert outcome(compiled("t", source, None), CONTEXT) == by_transformers(source, CONTEXT)


def test_floats_are_spelt_as_in_python():
    chance = random.Random(0)
    floats = list(struct.unpack("5000d", chance.randbytes(40_000)))
    floats += [chance.random() * 10.0**power for power in range(-9, 20) for _ in range(100)]
    floats += [10.0**power for power in range(-9, 24)] + [2**50 + 0.25, 5e-324, -float("inf")]
    text = outcome(in_rust("{{ all }}{{ all|tojson }}"), {"all": floats})
    assert text == str(floats) + json.dumps(floats)


def test_json_is_read_as_python_reads_it():
    template = in_rust("{{ x|tojson }}")
    many = ",".join(f'"k{number % 30}":{number}' for number in range(40))
    valid = r"""[1, 1.0, -0, -0.0, 1E+2, 1e999, NaN, -Infinity,
        170141183460469231731687303715884105728,
        "\ud83d\ude00\u00E9\/\b\u007f", {"b": 1, "a": {}, "b": [ ]}]"""
    for text in [valid, "{" + many + "}", "[" * 127 + "]" * 127]:
        rendered, _ = template.render('{"x": ' + text + "}")
        assert rendered == json.dumps(json.loads(text), ensure_ascii=False)
    invalid = r"""[1,] [,1] {"a":1,} {"a"} {1:2} 01 1. .5 1e - +1 nul "a "\x" "\u12" "\ud83d" 1}{"""
    for text in [*invalid.split(), '"\n"', "[1 2]", "1" * 5000, "[" * 100_000]:
        with pytest.raises(ArgumentError, match="at byte"):
            template.render('{"x": ' + text + "}")


@pytest.mark.parametrize("load", [lambda *args: compiled("t", *args), in_jinja2])
def test_both_engines_have_the_date_and_the_templates_own_exception(load):
    source = "{{ raise_exception('No ' ~ role) if role }}{{ strftime_now('%d %b %Y') }}"
    template = load(source, "2026-01-31")
    assert template.render("{}") == ("31 Jan 2026", load is in_jinja2)
    with pytest.raises(DataError, match=r"^No tool$"):
        template.render('{"role": "tool"}')


@pytest.mark.parametrize("date", ["2026-02-30", "2026-1-31", "today", ""])
def test_a_wrong_date_is_refused(date):
    with pytest.raises(ArgumentError, match="YYYY-MM-DD"):
        compiled("t", "", date)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\n{% if %}", "line 2: Expected an expression"),
        ("\n\n{{ x|nothing }}", "line 3: No filter named 'nothing'"),
        ("{{ x is string is true }}", "line 1: You cannot chain"),
        ("{% do x() %}", "line 1: Encountered unknown tag 'do'"),
        ("{{ " + "not " * 30_000 + "x }}", "RecursionError"),
    ],
    ids=["syntax", "filter", "tests", "tag", "depth"],
)
def test_a_template_that_jinja2_cannot_read_is_an_error(source, cause):
    with pytest.raises(TokenizerError, match=f"^chat.jinja: {cause}"):
        compiled("chat.jinja", source, None)
