"""Corpora that are full of exact and near copies."""

import json
import random
from itertools import cycle
from pathlib import Path

import chats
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
    turns = [speaker(text) for speaker, text in zip(cycle([chats.user, chats.assistant]), texts)]
    instructions = [chats.system(system)] if system else []
    return chats.chat(*instructions, *turns)


def logged(path="drops.jsonl"):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
