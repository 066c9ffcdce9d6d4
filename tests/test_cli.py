import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import tokbale
from support import (
    TOKENIZER,
    cli,
    command,
    jsonl,
    pack,
    pack_command,
    real_texts,
    run,
    write,
    write_jsonl,
)
from tokbale import Texts
from tokbale.cli.arguments import parser
from tokbale.support.terminal import Reporter


def test_pack_verify_and_info():
    write_jsonl("a.jsonl", [{"text": text, "score": 3} for text in [*real_texts(50), " "]])
    options = ["--where=score>=3", "--split", "test=0.2", "--bos", "none", "--max-docs", "test=2"]
    said = run(pack_command("a.jsonl", "-o", "out", *options)).stderr
    assert "markers: BOS none, EOS [EOS] (3), pad [PAD] (0)" in said
    assert "read 51 documents, dropped 1 blank" in said
    assert cli("verify", "out").stdout.startswith("out: ok")
    info, bale = json.loads(cli("info", "out", "--json").stdout), tokbale.open("out")
    assert info == bale.info()
    assert (info["dtype"], info["bos"], info["eos"], info["pad"], info["read"]) == (
        "uint16",
        None,
        3,
        0,
        51,
    )
    assert info["splits"]["test"] == {"documents": 2, "tokens": bale["test"].tokens}
    assert run(pack_command("a.jsonl", "-o", "quiet", "--quiet")).stderr == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (
            ["pack", "none.jsonl", "-o", "out", "--tokenizer", TOKENIZER],
            1,
            "none.jsonl: no such file",
        ),
        (
            ["pack", "bad.jsonl", "-o", "out", "--tokenizer", TOKENIZER],
            1,
            "bad.jsonl, line 2: broken JSON",
        ),
        (
            ["pack", "bad.jsonl", "-o", "out", "--tokenizer", "none.json"],
            1,
            "none.json: no such file",
        ),
        (["pack", "bad.jsonl", "-o", ".", "--tokenizer", TOKENIZER], 2, "holds other things"),
        (["pack", "bad.jsonl", "-o", "out"], 2, "--tokenizer"),
        (
            ["pack", "bad.jsonl", "-o", "out", "--tokenizer", TOKENIZER, "--split", "test"],
            2,
            "NAME=VALUE",
        ),
        (["verify", "out"], 1, "no such folder"),
        (["info", "."], 1, "manifest.json is missing"),
        (["show", TOKENIZER.parent, "--doc", "99"], 2, "out of range"),
        (["show", TOKENIZER.parent, "--row", "0"], 2, "--seq-len"),
        (["export", TOKENIZER.parent, "-o", "out", "--format", "npy"], 2, "--seq-len"),
        ([], 2, "--help"),
    ],
)
def test_errors_are_one_line_with_the_right_status(arguments, status, message):
    write("bad.jsonl", '"a"\n{')
    [line] = [
        line
        for line in cli(*arguments, status=status).stderr.splitlines()
        if "markers:" not in line
    ]
    assert message in line


@pytest.mark.parametrize("name", [[], *([name] for name in parser().commands)], ids=str)
def test_every_help_has_an_example_and_fits_80_columns(name):
    text = cli(*name, "--help", env={"COLUMNS": "80"}).stdout
    assert "example:\n  tokbale " in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_help_of_pack_starts_with_the_common_options_and_has_every_flag_once():
    text = cli("pack", "--help").stdout
    first_section = text.partition("common options:\n")[2].partition("\n\n")[0]
    assert {"-o", "--tokenizer", "--split", "--dedup"} <= set(first_section.split())
    assert re.findall(r"^(\w.*):$", text, re.MULTILINE)[:2] == ["arguments", "common options"]
    listed = re.findall(r"^  (-[\w-]+)", text, re.MULTILINE)
    flags = [each.option_strings for each in parser().commands["pack"].arguments()]
    assert sorted(listed) == sorted(names[0] for names in flags if names)


def test_the_help_loads_no_commands_code():
    loaded = run([sys.executable, "-X", "importtime", "-m", "tokbale", "--help"]).stderr.split()
    assert "tokbale.cli.arguments" in loaded
    assert not {"shtab", "difflib", "msgspec", "numpy", "tokbale.packing"} & set(loaded)


def test_info_compares_layouts_and_counts_every_length(bale):
    text = cli("info", bale.path, "--seq-len", "256").stdout
    expected = [
        f"{len(bale['train'].rows(256, layout)):,}" for layout in ("stream", "padded", "best-fit")
    ]
    assert re.search(r"^  rows +(\S+) +(\S+) +(\S+)$", text, re.MULTILINE).groups() == tuple(
        expected
    )
    lengths = [*bale["train"].lengths(), *bale["validation"].lengths()]
    buckets = [
        list(map(int, found))
        for found in re.findall(r"(\d+) to (\d+) +(\d+)", text.replace(",", ""))
    ]
    assert [count for *_, count in buckets] == [
        sum(low <= length <= high for length in lengths) for low, high, _ in buckets
    ]
    assert sum(count for *_, count in buckets) == 600
    assert max(map(len, text.splitlines())) <= 80


def test_show_makes_markers_boundaries_and_padding_visible():
    pack(Texts(["one\ntwo", "x"]), "out")
    shown = cli("show", "out", "--row=0", "--seq-len=16", "--layout=best-fit").stdout
    assert shown.splitlines() == [
        "== row 0 of 1 in train, best-fit, 16 tokens wide",
        "-- document 0, 9 tokens, from <texts>:1", "BOS [BOS]", "| one", "| two", "EOS [EOS]",
        "-- document 1, 3 tokens, from <texts>:2", "BOS [BOS]", "| x", "EOS [EOS]",
        "-- padding: 4 x [PAD]",
    ]  # fmt: skip


def test_users_text_stays_text_also_in_an_ascii_locale():
    pack(write("\x1b[2J.txt", "\x1b[31mred\x07 \x9b\u202e [bold]é"), "out")
    for arguments in (["show", "out", "--doc", "0"], ["info", "out"]):
        text = cli(*arguments, env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}).stdout
        assert "\\x1b[2J.txt" in text
        assert text.replace("\n", "").isprintable()
    assert "| \\x1b[31mred\\x07 \\x9b\\u202e [bold]é\n" in cli("show", "out", "--doc", "0").stdout


def test_a_closed_pipe_is_no_error():
    pack(Texts(["line\n" * 100_000]), "out")
    with subprocess.Popen(
        command("show", "out", "--doc", "0"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def on_a_terminal(arguments, feed=lambda stdin, seen: None, **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        seen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                seen += chunk
                feed(process.stdin, seen)
    os.close(ours)
    return seen.decode()


def test_colour_only_on_a_terminal_and_not_with_no_color():
    arguments = command("show", TOKENIZER.parent, "--doc", "0")
    assert "\x1b[" in on_a_terminal(arguments)
    assert "\x1b[" not in on_a_terminal(arguments, NO_COLOR="1")


def test_a_terminal_shows_progress():
    def feed(stdin, seen):
        if b" tokens, " in seen:
            stdin.close()
        else:
            stdin.write(jsonl(real_texts(2000)).encode())

    assert re.search(
        r"\rpacking [\d.]+ [kM]B, \S+ tokens, \S+ \w?B/s",
        on_a_terminal(pack_command("-", "-o", "out"), feed),
    )


def test_a_bar_has_the_share_done_and_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter([0, 0, 40]).__next__)
    reporter = Reporter(quiet=False)
    reporter.begin("packing", 400_000_000)
    reporter.tick(100_000_000, 25_000_000)
    assert re.fullmatch(
        r"packing  25% \|#+ +\| 100 MB, 25M tokens, 2.5 MB/s, 02:00 left\n", capsys.readouterr().err
    )


def test_importing_and_packing_load_nothing_heavy():
    call = "tokbale.pack('a.txt', 'out', tokenizer=sys.argv[1])"
    program = f"import sys, tokbale; {call}; print(*sys.modules)"
    write("a.txt", "text")
    loaded = run([sys.executable, "-c", program, TOKENIZER]).stdout.split()
    assert not {"numpy", "torch", "tokenizers", "pyarrow", "huggingface_hub"} & set(loaded)


@pytest.mark.parametrize(
    ("package", "call"),
    [
        ("torch", "tokbale.torch"),
        ("pyarrow", "pack('a.parquet')"),
        ("ray", "pack('a.parquet', executor='ray')"),
        ("s3fs", "pack('s3://a/b')"),
    ],
)
def test_a_missing_extra_is_answered_with_its_command(package, call):
    write("a.parquet", b"PAR1\x15")
    program = f"""
import sys, tokbale
sys.modules[{package!r}] = None
pack = lambda source, **options: tokbale.pack(source, "out", tokenizer=sys.argv[1], **options)
try:
    {call}
except tokbale.Error as error:
    print(error)
"""
    assert f"pip install {package}" in run([sys.executable, "-c", program, TOKENIZER]).stdout


def test_show_tells_markers_by_their_place_and_not_their_id():
    pack(Texts(["abc", "d"]), "out", bos="[EOS]")
    shown = cli("show", "out", "--row=1", "--seq-len=4").stdout
    assert re.findall("^[BE]OS", shown, re.MULTILINE) == ["EOS", "BOS", "EOS"]
