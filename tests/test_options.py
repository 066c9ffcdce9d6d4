"""Each option is declared once, and adding one disowns nothing that has been saved."""

import inspect
import json
import re
from enum import Enum
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import pytest
import tokbale
from released import FIXTURES
from support import ROOT, TOKENIZER, contents, pack, write_jsonl
from tokbale import ArgumentError, Curriculum, Stage, Texts, _native
from tokbale.cli.arguments import COMMON_IN_PACK
from tokbale.export.options import ExportOptions
from tokbale.format import identities
from tokbale.format.manifest import Markers
from tokbale.format.rows import RowSettings
from tokbale.format.settings import PackSettings
from tokbale.packing.importing.options import ImportOptions
from tokbale.packing.options import RunOptions, checked_settings, pack_options, training_options
from tokbale.support import checks
from tokbale.support.options import Option, options_of, switch
from tokbale.tokenizer.markers import AUTO
from tokbale.torch import Loader, TextDataset

RELEASED_SETTINGS = json.loads((FIXTURES / "bale-v1/manifest.json").read_bytes())["settings"]
RELEASED_LAYOUT = {"seq_len", "layout", "shift", "isolate", "overflow", "stride", "tail"}
MARKERS = Markers(None, "[EOS]", None)


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        (tokbale.pack, [PackSettings, RunOptions]),
        (tokbale.Bale.export, [ExportOptions]),
        (tokbale.import_tokens, [ImportOptions]),
    ],
)
def test_the_keywords_and_their_defaults_are_the_declared_options(function, kinds):
    parameters = inspect.signature(function).parameters.values()
    keywords = [(each.name, each.default) for each in parameters if each.kind is each.KEYWORD_ONLY]
    declared = [(name, each.default) for kind in kinds for name, each in options_of(kind).items()]
    assert sorted(keywords) == sorted(declared)
    for kind in kinds:
        assert tuple(options_of(kind)) == kind.__struct_fields__


def test_train_tokenizer_has_the_keywords_and_defaults_that_it_shares_with_pack():
    parameters = inspect.signature(tokbale.train_tokenizer).parameters.values()
    keywords = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert keywords.pop("vocab_size") is inspect.Parameter.empty
    assert keywords == {name: option.default for name, option in training_options().items()}


def test_the_reference_has_every_option_with_its_flag_and_default_in_its_section():
    listed = {}
    for section in (ROOT / "docs/options.md").read_text("utf-8").split("\n## ")[1:]:
        title = section.partition("\n")[0].lower()
        for cells in re.findall(r"^\|(.*?)\| `(\w+)` \|.*?\| (.*?) \|", section, re.MULTILINE):
            flag, keyword, default = cells
            listed[keyword] = (title, re.findall(r"--[\w-]+", flag), "↻" in flag, default)
    assert listed.keys() == inspect.signature(tokbale.pack).parameters.keys()
    for name, option in pack_options().items():
        # An option with no flag has no section of the help either.
        title = "common options" if name in COMMON_IN_PACK else option.group or listed[name][0]
        flags = [option.flag_for(name)] if option.help else []
        default = "Chosen" if option.default is AUTO else f"`{option.default!r}`".replace("'", '"')
        assert listed[name] == (title, flags, option.is_repeatable, default)


def test_at_the_defaults_identities_have_the_keys_that_the_release_had():
    identity = identities.of_pack(checked_settings({}), MARKERS)
    assert identity.keys() == {*RELEASED_SETTINGS, "bos", "eos", "pad"}
    assert identities.of_layout(RowSettings.checked(8)).keys() == RELEASED_LAYOUT


def test_a_later_setting_counts_only_once_it_is_set():
    class Later(PackSettings, frozen=True, kw_only=True):
        novelty: Annotated[bool, Option(switch, default=False)] = False
        similarity: float = 0.75
        benchmarks: list[str] = msgspec.field(default_factory=list)

    saved = identities.of_pack(msgspec.convert(RELEASED_SETTINGS, PackSettings), MARKERS)
    later = msgspec.convert(RELEASED_SETTINGS, Later)
    assert identities.of_pack(later, MARKERS) == saved
    # The extension is told of it all the same, so it needs no default of its own.
    with pytest.raises(ArgumentError, match="unknown field `novelty`"):
        _native.Recipe(later)
    changed = identities.of_pack(msgspec.structs.replace(later, novelty=True), MARKERS)
    assert checks.differences(saved, changed) == ["novelty was not set and is now True"]
    assert checks.differences(changed, saved) == ["novelty was True and is now not set"]


def test_a_later_layout_setting_counts_only_once_it_is_set():
    class Later(NamedTuple):
        seq_len: int
        trim: bool = False

    assert identities.of_layout(Later(8)) == {"seq_len": 8}
    assert identities.of_layout(Later(8, trim=True)) == {"seq_len": 8, "trim": True}


def test_the_extension_refuses_a_key_that_is_misspelt_missing_or_of_the_wrong_type():
    assert _native.Recipe(RELEASED_SETTINGS).split_names == ["train", "validation"]
    without = {name: value for name, value in RELEASED_SETTINGS.items() if name != "min_chars"}
    for settings, message in [
        ({**without, "min_char": 5}, "unknown field `min_char`"),
        (without, "missing field `min_chars`"),
        ({**without, "min_chars": "5"}, "integer"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            _native.Recipe(settings)


def test_a_vocabulary_size_that_the_extension_could_not_hold_is_refused_by_name():
    with pytest.raises(ArgumentError, match=r"vocabulary size.* from 260 to 16777216"):
        pack(Texts(["a"]), train_tokenizer=2**32)


def as_enum(text):
    return Enum("Text", {"ONLY": text}, type=str).ONLY


@pytest.mark.parametrize(("text", "number"), [(np.str_, np.int64), (as_enum, np.uint16)])
def test_numpy_scalars_and_enums_mean_what_plain_values_do(text, number):
    write_jsonl("a.jsonl", [{"body": f"text {n} " * n, "n": n} for n in range(60)])

    def results(folder, text, number):
        options = {
            "field": [text("body")],
            "format": text("jsonl"),
            "where": text("n>1"),
            "on_error": text("skip"),
            "eos": text("[UNK]"),
            "split": {text("validation"): np.float64(0.2)},
            "holdout": {text("test"): Texts([{"body": "held", "n": 2}], name=text("held"))},
            "max_docs": {text("train"): number(30)},
            "min_chars": number(2),
            "unit_bytes": number(5000),
        }
        trained = {"train_tokenizer": number(280), "special_tokens": [text("<x>")]}
        bale = pack(text("a.jsonl"), f"{folder}/bale", **options, **trained)
        yield contents(bale.path)
        yield contents(pack("a.jsonl", **options).path)
        layout = {"layout": text("padded"), "overflow": text("truncate")}
        for format in ("bin", "npy"):
            yield contents(
                bale.export(f"{folder}/{format}", text(format), seq_len=number(8), **layout)
            )
        stage = Stage(text("s"), {"b": bale}, tokens=number(99), seq_len=number(8))
        for data in (
            bale[text("train")].rows(number(8), tail=text("pad"), **layout),
            Curriculum([stage], layout=text("best-fit")),
            TextDataset(text("a.jsonl"), TOKENIZER, number(8), field=text("body")),
        ):
            loader = Loader(data, number(2), fields=[text("input_ids")])
            yield [batch["input_ids"].tolist() for batch in loader]

    assert list(results("odd", text, number)) == list(results("plain", str, int))


@pytest.mark.parametrize("option", ["threads", "separator", "on_error", "similarity"])
def test_a_long_wrong_value_is_not_quoted_whole(option):
    with pytest.raises(tokbale.ArgumentError, match=r"\[0, 1, 2, ") as caught:
        tokbale.pack("a.txt", "bale", train_tokenizer=300, **{option: list(range(10_000))})
    assert len(str(caught.value)) < 200
