from typing import Any

from tokbale.format.settings import PackSettings
from tokbale.packing.api import pack
from tokbale.packing.options import RunOptions
from tokbale.support.options import options_of


def run(**flags: Any) -> None:
    for name, option in {**options_of(RunOptions), **options_of(PackSettings)}.items():
        if name in flags and option.from_flag:
            flags[name] = option.from_flag(option.flag_for(name), flags[name])
    pack(**flags)
