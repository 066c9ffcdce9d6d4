"""Race the whole `tokbale pack` process against scripts that do the same job.

    make compare                                      the table of docs/performance.md
    make compare ARGS="--corpus mine.jsonl --tokenizer openai-community/gpt2"

Each writes the ids of every document, then EOS, as uint16, and the outputs must agree. Only
tokbale also hashes, indexes and syncs what it writes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import corpora
from huggingface_hub import hf_hub_download
from processes import pack_command, race, ratio

HERE = Path(__file__).resolve().parent
GPT2, END = "openai-community/gpt2", "<|endoftext|>"
LLAMA_3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def tokenizer_file(name):
    return Path(name) if Path(name).is_file() else Path(hf_hub_download(name, "tokenizer.json"))


def llama_3_style(folder):
    """GPT-2's vocabulary under Llama 3's split pattern and `ignore_merges`."""
    content = json.loads(tokenizer_file(GPT2).read_bytes())
    split = {
        "type": "Split",
        "pattern": {"Regex": LLAMA_3_PATTERN},
        "behavior": "Isolated",
        "invert": False,
    }
    as_bytes = {**content["pre_tokenizer"], "use_regex": False}
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, as_bytes]}
    content["model"] |= {"type": "BPE", "ignore_merges": True}
    path = folder / "llama-3-style.json"
    path.write_text(json.dumps(content))
    return path


def first_lines(folder, count):
    path = folder / "slice.jsonl"
    with corpora.corpus("prose").open("rb") as file:
        path.write_bytes(b"".join(islice(file, count)))
    return path


def standard_cases(folder):
    """Each case's name, files, tokenizer and EOS."""
    everything = corpora.all_corpora()
    yield "GPT-2, all three", everything, GPT2, END
    for name in corpora.RECIPES:
        yield f"GPT-2, {name}", [corpora.corpus(name)], GPT2, END
    yield "GPT-2, 2M short documents", [corpora.short_documents()], GPT2, END
    yield "SmolLM2", everything, "HuggingFaceTB/SmolLM2-135M-Instruct", END
    yield "Pythia", everything, "EleutherAI/pythia-70m", END
    yield "Llama 3 pattern", everything, llama_3_style(folder), END
    yield "BERT", everything, "google-bert/bert-base-uncased", "[SEP]"
    yield "T5", everything, "google-t5/t5-small", "</s>"
    yield "GPT-2, a slice of prose", [first_lines(folder, 5000)], GPT2, END


def compare(name, paths, tokenizer, eos, out, rounds):
    from tokenizers import Tokenizer

    file = tokenizer_file(tokenizer)
    arguments = [file, Tokenizer.from_file(str(file)).token_to_id(eos), out, *paths]
    if "slice" in name:
        python, rounds = sys.executable, 1
        scripts = {"datatrove": "with_datatrove.py", "encode() loop": "with_encode_loop.py"}
    else:
        made = subprocess.check_output(
            [sys.executable, HERE.parent / "scripts/environment.py", "peers"], text=True
        )
        python = Path(made.strip(), "bin/python")
        scripts = {"gigatoken": "with_gigatoken.py", "tokenizers 1.0": "with_tokenizers_1.py"}
    commands = {"tokbale": pack_command(paths, out, file, "--bos", "none", "--eos", eos)}
    commands |= {
        peer: [python, HERE / "peers" / script, *arguments] for peer, script in scripts.items()
    }
    return race(commands, out, rounds, optional=scripts)


def draw(speeds, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tokbale"}
    figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
    cases = [case for case in speeds if "slice" not in case]
    colours = {"tokbale": "#c2571a", "gigatoken": "#56708a", "tokenizers 1.0": "#a9b7c4"}
    for place, (tool, colour) in enumerate(colours.items()):
        bars = {
            row + (place - 1) * 0.28: speeds[case][tool]
            for row, case in enumerate(cases)
            if tool in speeds[case]
        }
        axes.bar_label(
            axes.barh(list(bars), list(bars.values()), 0.28, color=colour, label=tool),
            fmt="%.0f",
            padding=2,
            size=7,
        )
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.set_xlabel("MB of JSONL a second, whole process")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpus", nargs="+", type=Path, help="JSONL files with a text field")
    parser.add_argument("--tokenizer", default=GPT2, help="for --corpus; at most 65,536 ids")
    parser.add_argument("--eos", default=END, help="for --corpus")
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="draw the result into this file")
    options = parser.parse_args()

    speeds, all_agree = {}, True
    print(
        "| Case | tokbale MB/s | Peak MB | Peers, "
        "MB/s | Times the fastest peer |\n|---|--:|--:|---|--:|"
    )
    with tempfile.TemporaryDirectory(dir=corpora.FOLDER.parent) as scratch:
        own = options.corpus and [("Your corpus", options.corpus, options.tokenizer, options.eos)]
        for name, paths, tokenizer, eos in own or standard_cases(Path(scratch)):
            if options.only not in name:
                continue
            found = compare(name, paths, tokenizer, eos, Path(scratch, "out"), options.rounds)
            megabytes = sum(path.stat().st_size for path in paths) / 1e6
            speeds[name] = {tool: megabytes / measure.median for tool, measure in found.items()}
            ours = found.pop("tokbale")
            differing = [peer for peer, measure in found.items() if measure.sha256 != ours.sha256]
            all_agree &= not differing
            peers = ", ".join(
                f"{peer} {speeds[name][peer]:.3g}{' (OTHER IDS)' * (peer in differing)}"
                for peer in found
            )
            lead = min((ratio(measure, ours) for measure in found.values()), default=float("nan"))
            print(
                f"| {name} | {speeds[name]['tokbale']:.0f} | {ours.peak_mb:.0f} | {peers} | "
                f"{lead:.2f} |",
                flush=True,
            )
    if options.chart:
        draw(speeds, options.chart)
    sys.exit(None if all_agree else "the outputs do not all agree")


if __name__ == "__main__":
    main()
