from typing import Any

from tokbale.cli.arguments import keywords_of
from tokbale.packing.options import training_options
from tokbale.packing.training_api import train_tokenizer


def run(**flags: Any) -> None:
    train_tokenizer(**keywords_of(flags, training_options()))
