"""Each page's `sh` and `python` blocks run in order. Ray's run in test_ray.py, on its cluster."""

import re

import pytest
import tokbale
import tokbale.torch
from page_data import give_the_page_its_data
from support import ROOT, code_blocks, run_shell

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# What the examples call a bucket. A test puts its own place on the loopback server there.
BUCKET = "s3://bucket"


def name_of(page):
    """Such as `packing` or `how-to/ablation`."""
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem != "scaling" and code_blocks(page)], ids=name_of
)
@pytest.mark.filterwarnings("ignore:the run goes on with changes")
def test_the_examples_run(page, hub, request):
    give_the_page_its_data(name_of(page), hub)
    names = {}
    for language, code in code_blocks(page):
        if BUCKET in code:
            code = code.replace(BUCKET, request.getfixturevalue("bucket").url)
        if language == "sh":
            run_shell(code, hub.environment if "hf://" in code else None)
        else:
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
            assert anchor in [heading.replace(" ", "-") for heading in words]


def test_the_index_lists_every_how_to():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (DOCS / "how-to/README.md").read_text("utf-8"))
    assert {*listed, "README.md"} == {page.name for page in DOCS.glob("how-to/*.md")}


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"\w+", (DOCS / "api.md").read_text("utf-8")))
    public = {*tokbale.__all__, *tokbale.kernels.__all__, *tokbale.torch.__all__}
    assert public - listed == set()
