"""Corpora that are full of exact and near copies."""

import json
import random
from pathlib import Path

from support import real_texts

TEMPLATE = (
    "{% for m in messages %}[BOS]{{ m.role }}: {{ m.content }}[EOS]{% endfor %}"
    "{{ '[BOS]assistant:' if add_generation_prompt }}"
)


def with_copies(count, seed=0):
    """About a third are exact copies, and a third are near ones. A few are too short for bands."""
    chance = random.Random(seed)
    originals = [text for text in real_texts(3000) if len(text) < 400][: count // 2]
    changes = [str, str, str.upper, "{} .".format, "{}\n".format, lambda text: text[:9]]
    return [chance.choice(changes)(chance.choice(originals)) for _ in range(count)]


def conversation(*texts, system=None):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    instructions = [{"role": "system", "content": system}] if system else []
    return {"messages": instructions + messages}


def logged(path="drops.jsonl"):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
