"""A template is a stranger's code: both engines keep it within bounds."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from test_templates import FAILS, LEFT_TO_JINJA2, in_jinja2, in_rust, outcome
from tokbale.errors import DataError
from tokbale.tokenizer.sandbox import compiled


def repeating(start, step, times=99):
    loop = f"{{% for _ in range({times}) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(x={start}) %}}{loop}{{{{ n.x }}}}"


ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
TOO_MUCH = [
    "{{ 'a' * 10**10 }}",
    "{{ [1] * 10**10 }}",
    "{{ 'a' * 10**8 }}",
    repeating("'a'", "n.x + n.x"),
    repeating("'a'", "n.x ~ n.x"),
    repeating("[1]", "n.x + n.x"),
    repeating("'aa'", "n.x.replace('a', n.x)"),
    repeating("'aaa'", "n.x|join(n.x)"),
    "{% set n = namespace(x='a') %}{% for _ in range(99) %}{% set n.x %}{{ n.x }}{{ n.x }}"
    "{% endset %}{% endfor %}",
    "{% set s = 'a' * 10**6 %}{% for _ in range(99999) %}{{ s }}{% endfor %}",
    "{{ 'a\nb'|indent(10**10) }}",
    "{{ [[1]]|tojson(indent=10**10) }}",
    "{{ ['a' * 10**7] * 10**4 }}",
]
TOO_MUCH_FOR_JINJA2 = [
    "{{ 'a'|center(10**10) }}",
    "{{ '%9999999999s' % 'a' }}",
    "{{ '{:9999999999}'.format('a') }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    repeating("[]", "[n.x]", 99999),
    repeating("['a' * 10**7]", "[n.x, n.x]"),
]


def on_a_small_stack(template):
    before = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor() as pool:
            return pool.submit(outcome, template, {}).result()
    finally:
        threading.stack_size(before)


@pytest.mark.parametrize("source", [*TOO_MUCH, ENDLESS, "{{ 9 ** (9 ** 9) }}"])
def test_rust_stops_an_excess_by_itself(source):
    assert on_a_small_stack(in_rust(source)) == FAILS


@pytest.mark.parametrize("source", TOO_MUCH_FOR_JINJA2)
def test_an_excess_that_reaches_jinja2_is_stopped_there(source):
    assert on_a_small_stack(compiled("t", source, None)) == FAILS


@pytest.mark.parametrize(
    "slow", ["floats|string", "floats|tojson", "(floats[0] ~ 'é' * 9999)|upper"]
)
def test_slow_work_counts_even_if_its_result_is_freed(slow):
    source = repeating("''", slow, 9999)
    assert outcome(in_rust(source), {"floats": [0.5] * 2000}) == LEFT_TO_JINJA2


def test_the_sandbox_stops_each_excess_and_renders_on():
    sources = [TOO_MUCH[0], TOO_MUCH[2], TOO_MUCH[3], ENDLESS]
    causes = ["too much memory", "too large", "too much memory", "too long"]
    # With a variable in it, Jinja2 does not work out the product while it compiles.
    cases = [f"{{% if case == {at} %}}{source}{{% endif %}}" for at, source in enumerate(sources)]
    template = in_jinja2("".join(cases).replace("10**", "ten**") + "fine")
    for case, cause in enumerate(causes):
        with pytest.raises(DataError, match=cause):
            template.render(json.dumps({"case": case, "ten": 10}))
        assert template.render("{}") == ("fine", True)


@pytest.mark.parametrize("tag", ["include 'f'", "import 'f' as f", "extends 'f'"])
def test_a_template_reads_no_files(tag):
    Path("f").write_text("private")
    with pytest.raises(DataError, match="no loader"):
        compiled("t", "{% " + tag + " %}", None).render("{}")


def test_nothing_differs_between_runs():
    source = "{{ range(9999)|random }}{{ lipsum(1) }}{{ d.keys() - [] }}"
    context = {"d": dict.fromkeys("abcdefgh")}
    first, second = compiled("t", source, None), compiled("t", source, None)
    assert outcome(first, context) == outcome(first, context) == outcome(second, context) != FAILS
    with pytest.raises(DataError, match="address"):
        compiled("t", "{{ d.items }}", None).render(json.dumps(context))
    assert outcome(in_jinja2("{{ x }}"), {"x": repr(object())}).startswith("<object object at")


def test_threads_share_the_sandbox():
    template = in_jinja2("{{ n }}")
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda n: outcome(template, {"n": n}), range(300)))
    assert texts == [str(n) for n in range(300)]


def test_a_template_that_rust_runs_starts_nothing(monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert compiled("t", "{{ 1 }}", None).render("{}") == ("1", False)


_PARENT = f"""
import json
from tokbale.tokenizer.sandbox import compiled
template = compiled("t", "{{% filter string %}}{ENDLESS}{{% endfilter %}}", None)
print(flush=True)
try:
    template.render(json.dumps({{"messages": [0] * 10_000}}))
except KeyboardInterrupt:
    pass
"""


def process_state(process_id):
    listed = ["ps", "-o", "stat=", "-p", process_id]
    return subprocess.run(listed, capture_output=True, text=True).stdout.strip()[:1]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_busy_sandbox_ends_quietly_with_its_parent(ending):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", _PARENT], **pipes, start_new_session=True
    ) as parent:
        parent.stdout.readline()
        [child] = subprocess.check_output(["pgrep", "-P", str(parent.pid)], text=True).split()
        while (process_state(str(parent.pid)), process_state(child)) != ("S", "R"):
            time.sleep(0.01)
        os.killpg(parent.pid, ending)
        assert parent.stderr.read() == b""
    while process_state(child) not in ["", "Z"]:
        time.sleep(0.01)
