"""Each page's `sh` and `python` blocks run in order. Ray's run in test_ray.py, on its cluster."""

import re

import pytest
import tokbale
from masked_bales import sum_chat
from support import ROOT, code_blocks, real_texts, run_shell, write_jsonl

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_BALES = (
    "layouts",
    "training",
    "steering",
    "frameworks",
    "export",
    "format",
    "storage",
    "importing",
    "search",
)
GPT2 = "openai-community/gpt2"


def give_the_page_its_data(page, hub):
    texts = real_texts(1200)
    write_jsonl("data/corpus.jsonl", texts[:600])
    if page.stem in PAGES_WITH_BALES:
        tokbale.pack("data", "bale", tokenizer=GPT2, split={"validation": 0.1})
        tokbale.pack(tokbale.Texts(texts[600:]), "code", tokenizer=GPT2, split={"validation": 0.1})
    if page.stem == "views":
        records = (
            {"text": text, "url": str(n), "quality": n % 5, "meta": {"lang": ("en", "de")[n % 2]}}
            for n, text in enumerate(texts[:600])
        )
        write_jsonl("data/corpus.jsonl", records)
    if page.stem == "search":
        write_jsonl("quiz.jsonl", [{"question": max(texts[:600], key=len)}])
    if page.stem in ("conversations", "fine-tuning"):
        write_jsonl("chats.jsonl", ({"messages": sum_chat(number)} for number in range(1, 30)))
        pairs = (
            {"chosen": sum_chat(number), "rejected": sum_chat(number, 1)} for number in range(4)
        )
        write_jsonl("pairs.jsonl", pairs)
    stories = {"TinyStories-train.txt": texts[:600], "TinyStories-valid.txt": texts[600:]}
    hub.commit(
        "roneneldan/TinyStories",
        {name: "<|endoftext|>".join(part) for name, part in stories.items()},
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem != "scaling" and code_blocks(page)],
    ids=lambda page: page.stem,
)
@pytest.mark.filterwarnings("ignore:the run goes on with changes")
def test_the_examples_run(page, hub):
    give_the_page_its_data(page, hub)
    names = {}
    for language, code in code_blocks(page):
        if language == "sh":
            run_shell(code, hub.environment if "hf://" in code else None)
        else:
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
            assert anchor in [heading.replace(" ", "-") for heading in words]


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    public = {*tokbale.__all__, *tokbale.kernels.__all__, *tokbale.torch.__all__}
    assert public - listed == set()
