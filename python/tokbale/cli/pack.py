from typing import Any

from tokbale.errors import ArgumentError
from tokbale.packing.api import pack
from tokbale.packing.options import TRAIN


def _pair(option: str, text: str, default_name: str | None = None) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and default_name:
        return default_name, text
    if not (name and value):
        raise ArgumentError(f"--{option} takes NAME=VALUE, not {text!r}")
    return name, value


def _by_split(option: str, texts: list[str], default_name: str | None = None) -> dict[str, str]:
    found = dict(_pair(option, text, default_name) for text in texts)
    if len(found) < len(texts):
        raise ArgumentError(f"--{option} names one split twice")
    return found


def _fraction(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentError(f"--split takes a fraction such as 0.01, not {text!r}") from None


def run(**options: Any) -> None:
    for marker in ("bos", "eos"):
        if options.get(marker) == "none":
            options[marker] = None
    options["split"] = {
        name: _fraction(text) for name, text in _by_split("split", options.get("split", [])).items()
    }
    options["max_docs"] = _by_split("max-docs", options.get("max_docs", []), TRAIN)
    options["max_tokens"] = _by_split("max-tokens", options.get("max_tokens", []), TRAIN)
    holdout: dict[str, list[str]] = {}
    for text in options.get("holdout", []):
        names, source = _pair("holdout", text)
        holdout.setdefault(names, []).append(source)
    pack(**{**options, "holdout": holdout})
