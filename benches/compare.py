"""Race the whole `tokbale pack` process against scripts that do the same job.

    make compare                                      the table of docs/performance.md
    make compare ARGS="--corpus mine.jsonl --tokenizer openai-community/gpt2"

Each writes the ids of every document, then EOS, as uint16 or uint32. A peer that gives other ids
is shown but not counted, and one must agree. Only tokbale also hashes, indexes and syncs its files.
"""

import argparse
import sys
import tempfile
from itertools import islice
from pathlib import Path

import corpora
import vocabularies
from processes import pack_command, peers_python, race, ratio
from vocabularies import BERT, GPT2, SMOLLM3, tokenizer_file

HERE = Path(__file__).resolve().parent
END = "<|endoftext|>"
FAST_PEERS = {
    "gigatoken": "with_gigatoken.py",
    "fastokens": "with_fastokens.py",
    "nanotoken": "with_nanotoken.py",
    "tokenizers 1.0": "with_tokenizers_1.py",
}
USUAL_PEERS = {"datatrove": "with_datatrove.py", "encode() loop": "with_encode_loop.py"}


def first_lines(folder, count):
    path = folder / "slice.jsonl"
    with corpora.corpus("prose").open("rb") as file:
        path.write_bytes(b"".join(islice(file, count)))
    return path


def standard_cases(folder):
    """Each case's name, files, tokenizer and EOS."""
    everything = corpora.all_corpora()
    yield "SmolLM3 (Llama 3)", everything, SMOLLM3, "<|end_of_text|>"
    yield "Qwen's pattern", everything, vocabularies.like_qwen(), "<|end_of_text|>"
    yield "o200k's pattern", everything, vocabularies.like_o200k(), "<|end_of_text|>"
    yield "Like Llama 2", everything, vocabularies.like_llama_2(), "</s>"
    yield "SmolLM2", everything, "HuggingFaceTB/SmolLM2-135M-Instruct", END
    yield "Pythia", everything, "EleutherAI/pythia-70m", END
    yield "GPT-2, all three", everything, GPT2, END
    for name in corpora.RECIPES:
        yield f"GPT-2, {name}", [corpora.corpus(name)], GPT2, END
    yield "GPT-2, 2M short documents", [corpora.short_documents()], GPT2, END
    yield "BERT", everything, BERT, "[SEP]"
    yield "T5", everything, "google-t5/t5-small", "</s>"
    yield "GPT-2, a slice of prose", [first_lines(folder, 5000)], GPT2, END


def compare(name, paths, tokenizer, eos, out, rounds):
    from tokenizers import Tokenizer

    file = tokenizer_file(tokenizer)
    loaded = Tokenizer.from_file(str(file))
    dtype = "uint16" if loaded.get_vocab_size() <= 1 << 16 else "uint32"
    arguments = [file, loaded.token_to_id(eos), dtype, out, *paths]
    if "slice" in name:
        python, scripts, rounds = sys.executable, USUAL_PEERS, 1
    else:
        python, scripts = peers_python(), FAST_PEERS
    commands = {"tokbale": pack_command(paths, out, file, "--bos", "none", "--eos", eos)}
    commands |= {
        peer: [python, HERE / "peers" / script, *arguments] for peer, script in scripts.items()
    }
    return race(commands, out, rounds, optional=scripts)


def draw(speeds, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tokbale"}
    figure, axes = plt.subplots(figsize=(8, 5.5), layout="constrained")
    cases = [case for case in speeds if "slice" not in case]
    fastest = [max(speeds[case].keys() - {"tokbale"}, key=speeds[case].get) for case in cases]
    rows = range(len(cases))
    ours = [speeds[case]["tokbale"] for case in cases]
    theirs = [speeds[case][peer] for case, peer in zip(cases, fastest, strict=True)]
    bars = axes.barh([row - 0.2 for row in rows], ours, 0.4, color="#c2571a", label="tokbale")
    axes.bar_label(bars, fmt="%.0f", padding=2, size=8)
    label = "The fastest peer with the same ids"
    bars = axes.barh([row + 0.2 for row in rows], theirs, 0.4, color="#56708a", label=label)
    names = [f"{speed:.0f} {peer}" for speed, peer in zip(theirs, fastest, strict=True)]
    axes.bar_label(bars, names, padding=2, size=8)
    axes.set_yticks(rows, cases)
    axes.invert_yaxis()
    axes.set_xlabel("MB of JSONL a second, whole process")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpus", nargs="+", type=Path, help="JSONL files with a text field")
    parser.add_argument("--tokenizer", default=GPT2, help="for --corpus")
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
            rates = {tool: megabytes / measure.median for tool, measure in found.items()}
            ours = found.pop("tokbale")
            agreeing = [peer for peer, measure in found.items() if measure.sha256 == ours.sha256]
            all_agree &= bool(agreeing)
            speeds[name] = {tool: rates[tool] for tool in ["tokbale", *agreeing]}
            peers = ", ".join(
                f"{peer} {rates[peer]:.3g}{' (other ids)' * (peer not in agreeing)}"
                for peer in found
            )
            lead = min((ratio(found[peer], ours) for peer in agreeing), default=float("nan"))
            print(
                f"| {name} | {speeds[name]['tokbale']:.0f} | {ours.peak_mb:.0f} | {peers} | "
                f"{lead:.2f} |",
                flush=True,
            )
    if not all_agree:
        sys.exit("in some case, no peer gives tokbale's ids")
    if options.chart:
        draw(speeds, options.chart)


if __name__ == "__main__":
    main()
