"""What the tests of steering a run share."""

import json
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import tokbale
from support import pack, real_texts, write_jsonl
from tokbale import Documents, Stage
from tokbale.torch import Loader

FIELDS = ["input_ids", "row_index", "source_id"]


def numbered(first, count, width=4):
    """Row n is one document, all of whose ids are `first + n`."""
    tokens = np.repeat(np.arange(count) + first, width)
    return Documents.from_arrays(tokens, np.arange(count + 1) * width, pad=0).rows(width)


def versions_of(folder, counts, start=0, **options):
    """A bale as it was after its pack and after each append, of so many documents each."""
    texts = (text[:90] for text in real_texts(1200)[start:])
    found = []
    for number, count in enumerate(counts):
        records = [{"text": text, "n": n % 3} for n, text in enumerate(islice(texts, count))]
        source = write_jsonl(Path(f"{folder}-{number}.jsonl"), records)
        found.append(pack(source, folder, append=number > 0, keep="n", **options))
    return found


def saved(loader):
    return json.loads(json.dumps(loader.state_dict(), sort_keys=True))


def going_on(state, data, batch_size=4, **options):
    """A loader that has taken a state, or a loader's, and all that it said of that."""
    loader = Loader(data, batch_size, **{"fields": FIELDS, "on_change": "continue", **options})
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", tokbale.TokbaleWarning)
        loader.load_state_dict(saved(state) if isinstance(state, Loader) else state)
    return loader, "\n".join(str(each.message) for each in said)


def rows_in(batches, steps=None):
    """The ids of each row of so many steps, or of all."""
    return [tuple(row) for batch in islice(batches, steps) for row in batch["input_ids"].tolist()]


def started(data, steps, batch_size=4, **options):
    loader = Loader(data, batch_size, fields=FIELDS, **options)
    return loader, rows_in(loader, steps)


def all_rows(rows):
    return [tuple(row) for row in rows.to_numpy().tolist()]


def stage(name, rows, seq_len=4, **sources):
    return Stage(name, sources, tokens=rows * seq_len, seq_len=seq_len)


def as_version_1(state):
    return {**{key: state[key] for key in state if key != "history"}, "version": 1}


A, B, C = numbered(100, 50), numbered(200, 40), numbered(300, 30)
