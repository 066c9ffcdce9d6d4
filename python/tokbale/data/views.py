"""Some of a store's documents, in any order. A view copies no tokens."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from tokbale import _native
from tokbale.data.choices import Choice, Stepped, leaving_out
from tokbale.data.sharing import shared
from tokbale.data.stores import DocumentStore, Indices
from tokbale.format.identities import Identity
from tokbale.support import files


class ViewStore(DocumentStore):
    """The table of its documents' numbers is made when one is first asked for."""

    def __init__(self, parent: DocumentStore, choice: Choice) -> None:
        super().__init__(parent.ids, choice.length(len(parent)))
        self.parent, self.choice, self._whole = parent, choice, parent.whole
        self.bale, self.split = parent.bale, parent.split
        self.label = f"a view of {self._whole.label}"

    def __reduce__(self) -> tuple[Any, ...]:
        return ViewStore, (self.parent, self.choice)

    @property
    def whole(self) -> DocumentStore:
        return self._whole

    @cached_property
    def native(self) -> _native.Documents:
        return shared("views", self, self._route, partial(self.choice.take, self.parent.native))

    def _route(self) -> list[object]:
        """The table's key: every choice on the way here, since it depends on how each was made."""
        parent = self.parent
        before = parent._route() if isinstance(parent, ViewStore) else [parent.identity]
        return [*before, self.choice.key()]

    def numbers(self, indices: Indices) -> Indices:
        return self.native.numbers(indices)

    def origins(self, indices: Indices) -> list[tuple[str, int]]:
        return self._whole.origins(self.numbers(indices))

    @cached_property
    def identity(self) -> Identity:
        """It names the documents, so two ways to the same ones take the same loader states."""
        return self._identity_within(self._whole)

    def _identity_within(self, whole: DocumentStore) -> Identity:
        own, of_whole = self.native.selection_hash(), whole.native.selection_hash()
        return whole.identity if own == of_whole else {**whole.identity, "view": own}

    def as_of(self, earlier: DocumentStore) -> tuple[int, Identity]:
        # Where new documents lie among the old, any count gives an identity that nothing had.
        count = bisect_left(range(len(self)), len(earlier), key=self.number)
        return count, ViewStore(self, Stepped(range(count)))._identity_within(earlier)


class StoreWithout(ViewStore):
    """What a curriculum trains on: `parent` but for the documents in `left_out`, which rises."""

    def __init__(self, parent: DocumentStore, left_out: Sequence[int]) -> None:
        super().__init__(parent, leaving_out(left_out, len(parent)))
        self._left_out, self.label = left_out, parent.label

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreWithout, (self.parent, self._left_out)

    @cached_property
    def identity(self) -> Identity:
        return _without(self.parent.identity, self._left_out)

    def as_of(self, earlier: DocumentStore) -> tuple[int, Identity]:
        count, identity = self.parent.as_of(earlier)
        left_out = self._left_out[: bisect_left(self._left_out, count)]
        return count - len(left_out), _without(identity, left_out)


def _without(identity: Identity, left_out: Sequence[int]) -> Identity:
    return {**identity, "left_out": files.digest(list(left_out))} if left_out else identity
