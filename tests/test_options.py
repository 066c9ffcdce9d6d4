"""Each option is declared once, and adding one disowns nothing that has been saved."""

import inspect
import json
from typing import Annotated, NamedTuple

import msgspec
import pytest
import tokbale
from released import FIXTURES
from tokbale import ArgumentError, _native
from tokbale.export.options import ExportOptions
from tokbale.format import identities
from tokbale.format.manifest import Markers
from tokbale.format.rows import RowSettings
from tokbale.format.settings import PackSettings
from tokbale.packing.options import RunOptions, checked_settings
from tokbale.support import checks
from tokbale.support.options import Option, options_of, switch

RELEASED_SETTINGS = json.loads((FIXTURES / "bale-v1/manifest.json").read_bytes())["settings"]
RELEASED_LAYOUT = {"seq_len", "layout", "shift", "isolate", "overflow", "stride", "tail"}
MARKERS = Markers(None, "[EOS]", None)


@pytest.mark.parametrize(
    ("function", "kinds"),
    [(tokbale.pack, [PackSettings, RunOptions]), (tokbale.Bale.export, [ExportOptions])],
)
def test_the_keywords_and_their_defaults_are_the_declared_options(function, kinds):
    parameters = inspect.signature(function).parameters.values()
    keywords = [(each.name, each.default) for each in parameters if each.kind is each.KEYWORD_ONLY]
    declared = [(name, each.default) for kind in kinds for name, each in options_of(kind).items()]
    assert sorted(keywords) == sorted(declared)
    for kind in kinds:
        assert tuple(options_of(kind)) == kind.__struct_fields__


def test_at_the_defaults_identities_have_the_keys_that_the_release_had():
    identity = identities.of_pack(checked_settings({}), MARKERS)
    assert identity.keys() == {*RELEASED_SETTINGS, "bos", "eos", "pad"}
    assert identities.of_layout(RowSettings.checked(8)).keys() == RELEASED_LAYOUT


def test_a_later_setting_counts_only_once_it_is_set():
    class Later(PackSettings, frozen=True, kw_only=True):
        novelty: Annotated[bool, Option(switch, default=False)] = False

    saved = identities.of_pack(msgspec.convert(RELEASED_SETTINGS, PackSettings), MARKERS)
    later = msgspec.convert(RELEASED_SETTINGS, Later)
    assert identities.of_pack(later, MARKERS) == saved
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
