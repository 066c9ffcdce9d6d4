"""Trains a byte-level BPE with the `tokenizers` trainer."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

from tokbale.format.names import OWN_TOKENS, UNK

# The trainer takes a hundred times a text's size in memory.
_PIECE_CHARACTERS = 1 << 20


def least_vocab_size(extra_tokens: list[str]) -> int:
    return 256 + len(OWN_TOKENS) + len(extra_tokens)


def train(
    texts: Iterable[str], count: int, vocab_size: int, extra_tokens: list[str], progress: bool
) -> bytes:
    """The `tokenizer.json` of a tokenizer trained on `count` texts."""
    from concurrent.futures import Future

    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE(unk_token=UNK))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=2,
        special_tokens=[*OWN_TOKENS, *extra_tokens],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=progress,
    )
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(tokenizer.train_from_iterator(_pieces(texts), trainer, length=count))
        except BaseException as error:
            outcome.set_exception(error)

    # The trainer heeds no signal, so Ctrl-C has to leave it behind.
    threading.Thread(target=run, daemon=True).start()
    outcome.result()
    content: str = tokenizer.to_str(pretty=True)
    return content.encode()


def _pieces(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        start = 0
        while (end := text.find("\n", start + _PIECE_CHARACTERS)) >= 0:
            yield text[start:end]
            start = end
        yield text[start:]
