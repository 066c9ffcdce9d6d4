"""What earlier packs into a folder learnt from the Hub. It is light, so any pack may import it."""

from collections.abc import Callable, Mapping, Sequence

from tokbale.format.manifest import SourceEntry


class HubMemory(dict[str, str]):
    """The commit that each `REPO@REVISION` stands for, as `Finder` takes them.

    `packed` gives the sources of the bale in the folder, for when the Hub cannot be asked.
    """

    def __init__(
        self, commits: Mapping[str, str], packed: Callable[[], Sequence[SourceEntry]]
    ) -> None:
        super().__init__(commits)
        self.packed = packed
