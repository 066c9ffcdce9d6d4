"""Identities: the spellings under which saved work is recognised as the same.

Loader states hold them, and so does the test for "up to date". A field that has no default is
always spelt out. One that has a default came later, and is left out while it is at that default,
so that adding an option disowns nothing that users have saved.
"""

import msgspec

from tokbale.format.manifest import Markers
from tokbale.format.rows import RowSettings
from tokbale.format.settings import PackSettings
from tokbale.format.values import Json

Identity = dict[str, Json]


def of_settings(settings: PackSettings) -> Identity:
    """The settings in their frozen spelling, which is also the manifest's."""
    identity: Identity = msgspec.to_builtins(settings)
    for field in msgspec.structs.fields(settings):
        has_factory = field.default_factory is not msgspec.NODEFAULT
        default = field.default_factory() if has_factory else field.default
        if getattr(settings, field.name) == default:
            del identity[field.encode_name]
    return identity


def of_pack(settings: PackSettings, markers: Markers) -> Identity:
    return {**of_settings(settings), **msgspec.to_builtins(markers)}


def of_layout(settings: RowSettings) -> Identity:
    defaults = settings._field_defaults
    return {
        name: value
        for name, value in settings._asdict().items()
        if name not in defaults or value != defaults[name]
    }
