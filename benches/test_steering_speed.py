"""A batch and a resume after 100 changes, beside those of a run that has had none."""

import json
from itertools import islice

import corpora
import pytest
import tokbale
from tokbale.torch import Loader

CHANGES = 100

pytestmark = pytest.mark.filterwarnings("ignore:the run goes on with changes")


def mixture(members, change):
    weights = {
        name: 1 + (change + number) % 7 + change / 100 for number, name in enumerate(members)
    }
    return tokbale.mix(members, weights, tokens=10**12)


def steered(data_for, between=lambda loader, change: None):
    """The data and the state after the last change, with a few steps after each."""
    state = None
    for change in range(CHANGES + 1):
        data = data_for(change)
        loader = Loader(data, 32, on_change="continue")
        if state:
            loader.load_state_dict(state)
        list(islice(loader, 2))
        between(loader, change)
        state = loader.state_dict()
    return data, json.dumps(state)


def compare(job, data, state, versus, report):
    def resumed(state):
        loader = Loader(data, 32)
        loader.load_state_dict(json.loads(state))
        batches = iter(loader)
        next(batches)
        return batches.__next__

    unchanged = json.dumps(Loader(data, 32).state_dict())
    # A pass that an append has joined has about 1,700 steps.
    versus(f"a batch after {job}", resumed(state), {"before any": resumed(unchanged)}, calls=60)
    before = {"before any": lambda: resumed(unchanged)}
    versus(f"a resume and its first batch after {job}", lambda: resumed(state), before)
    report(f"the state after {job}: {len(state):,} bytes, and {len(unchanged):,} before any")


@pytest.fixture
def thirds(bale):
    documents = bale["train"]
    # Else the loader that is further on would pay for mapping every page that both read.
    documents.rows(2048).to_numpy()
    return {f"part {n}": documents[n::3].rows(2048, "best-fit") for n in range(3)}


def test_weights(thirds, versus, report):
    data, state = steered(lambda change: mixture(thirds, change))
    compare(f"{CHANGES} changes of weights", data, state, versus, report)


def test_weights_skips_ramps_and_exclusions(thirds, versus, report):
    def steer(loader, change):
        loader.exclude(loader.locate(loader.step)[:3])
        loader.batch_size = 16 + change % 5
        loader.skip(3)

    data, state = steered(lambda change: mixture(thirds, change), steer)
    compare(f"{CHANGES} of every kind but appends", data, state, versus, report)


@pytest.mark.parametrize("layout", ["stream", "best-fit"])
def test_appends(folder, gpt2, versus, report, layout):
    """All of them fall into one pass, which is the worst case: each is laid out apart."""
    texts = [text for name in corpora.RECIPES for text in corpora.texts_of(corpora.corpus(name))]
    each = len(texts) // (2 * CHANGES)

    def appended(change):
        part = texts[(change - 1) * each : change * each] if change else texts[CHANGES * each :]
        options = {"tokenizer": gpt2, "append": change > 0, "quiet": True}
        source = tokbale.Texts(part, name=f"part {change}")
        bale = tokbale.pack(source, folder / layout, **options)
        return tokbale.mix({"all": bale["train"].rows(2048, layout)}, tokens=10**12)

    data, state = steered(appended)
    compare(f"{CHANGES} appends, {layout}", data, state, versus, report)
