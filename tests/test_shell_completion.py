"""The script of `tokbale completion` completes in a real bash."""

import shlex

import pytest
from support import cli, run, write
from tokbale.cli.arguments import parser

# Calls what `complete` has registered for tokbale, as bash does on Tab.
PRESS_TAB = """
source {script}
COMP_WORDS=("$@")
COMP_CWORD=$(($# - 1))
$(complete -p tokbale | sed 's/.*-F \\([^ ]*\\).*/\\1/')
printf '%s\\n' "${{COMPREPLY[@]}}"
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("completion") / "tokbale.bash"
    path.write_text(cli("completion", "bash").stdout)
    return path


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("", parser().commands),
        ("tr", ["train-tokenizer"]),
        ("pack a --tok", ["--tokenizer", "--tokenizer-docs"]),
        ("train-tokenizer a --voc", ["--vocab-size"]),
        ("export a --format n", ["npy", "nanotron"]),
        ("completion ", ["bash", "zsh"]),
        ("pack cor", ["corpus.jsonl"]),
        ("pack a --dedup cor", ["corpus.jsonl"]),
        ("pack a -o ba", ["bale"]),
        ("pack a --tokenizer bale/t", ["bale/tokenizer.json"]),
        ("pack a --decontaminate cor", ["corpus.jsonl"]),
        ("pack a --threads cor", []),
        ("info ba", ["bale"]),
        ("copy a ba", ["bale"]),
        ("export a --out ba", ["bale"]),
    ],
)
def test_bash_completes_commands_flags_choices_and_paths(script, line, offered):
    write("corpus.jsonl", "")
    write("bale/tokenizer.json", "")
    program = PRESS_TAB.format(script=shlex.quote(str(script)))
    done = run(["bash", "-c", program, "bash", "tokbale", *line.split(" ")])
    assert (sorted(done.stdout.split()), done.stderr) == (sorted(offered), "")


def test_the_script_for_zsh_has_the_flags_of_every_command():
    text = cli("completion", "zsh").stdout
    assert text.startswith("#compdef tokbale")
    assert all(flag in text for each in parser().commands.values() for flag in each.flags())
