"""Finds the source that each member was in an earlier run, and refuses what cannot go on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from tokbale.data.layout import ServableLayout
from tokbale.data.servable import Servable
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import ArgumentError
from tokbale.format.identities import Identity
from tokbale.steering.history import Size, Source
from tokbale.steering.legs import Leg, size_of, source_of, tokens_of
from tokbale.support import checks


def refusal(reason: str) -> ArgumentError:
    return ArgumentError(f"the state cannot be continued: {reason}")


def documents_then(member: Servable, identity: Identity) -> int | None:
    """How many of its documents the member had under `identity`. None if it was something else."""
    if member.identity == identity:
        return size_of(member).documents
    return member.documents_before_append(identity) if isinstance(member, ServableLayout) else None


def as_it_was(member: Servable, documents: int) -> Servable:
    """The member before an append, when it had only its first `documents`."""
    if isinstance(member, ServableLayout) and documents < size_of(member).documents:
        return member.of_documents(0, documents)
    return member


def shares_a_split(member: Servable, identity: Mapping[str, Any]) -> bool:
    """Whether they have documents of one split of one bale, in any mixtures within them too."""
    if "members" in identity:
        return any(shares_a_split(member, each) for each in identity["members"].values())
    return isinstance(member, ServableRows) and any(
        identity.get("fingerprint") in leaf.documents.fingerprints
        and identity.get("split") == leaf.documents.split
        for leaf in member.leaves
    )


class Matching:
    """Pairs today's members with a saved run's sources, each of which must have its identity.

    Call `match` for each leg in turn. Then `sources` has the old ones, brought up to date, followed
    by those of the new members.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self._old, self.sources = sources, list(sources)
        # The sources that have a new version.
        self.grown: list[int] = []
        # The identity of each source that is a member now.
        self._taken: dict[int, Identity] = {}
        self._new: dict[str, Servable] = {}
        # How many of its member's documents each source that fits had.
        self._documents_then: dict[int, int] = {}

    def match(self, leg: Leg, named: Mapping[str, int]) -> dict[str, int]:
        """The number of each member's source. For a name in `named`, it must be that one."""
        found = {name: named[name] for name in leg.members if name in named}
        for name, number in found.items():
            if not self._fits(number, leg.members[name]):
                raise refusal(self._misfit(leg, name, number))
        for name, member in leg.members.items():
            if name not in found:
                found[name] = self._any_source(name, member, set(found.values()))
            self._take(found[name], name, member)
        return found

    def check_none_is_regrouped(self) -> None:
        """A mixture has an order of its own, so rows that move into or out of one start again."""
        gone = [source for number, source in enumerate(self._old) if number not in self._taken]
        for (name, member), source in product(self._new.items(), gone):
            was = source.identity or {}
            if ("members" in was or "members" in member.identity) and shares_a_split(member, was):
                raise refusal(
                    f"{name!r} would serve the rows of {source.name!r} again, since they cannot "
                    "move into or out of a mixture that is a member. Keep the old members as they "
                    "were, and add others beside them"
                )

    def is_appended(self, number: int) -> bool:
        """Whether the source's bale was appended to, even if that brought it no documents."""
        return number < len(self._old) and self._old[number].identity != self._taken.get(number)

    def _identity(self, number: int) -> Identity:
        return self._taken.get(number) or self._old[number].identity or {}

    def _fits(self, number: int, member: Servable) -> bool:
        if number in self._taken:
            return self._taken[number] == member.identity
        documents = documents_then(member, self._identity(number))
        if documents is not None:
            self._documents_then[number] = documents
        return documents is not None

    def _any_source(self, name: str, member: Servable, in_use: set[int]) -> int:
        """A source with the same rows, whatever its name was, or else a new one."""
        free = [number for number in range(len(self.sources)) if number not in in_use]
        free.sort(key=lambda number: self._identity(number) != member.identity)
        for number in free:
            if self._fits(number, member):
                return number
        self.sources.append(source_of(name, member))
        self._new[name] = member
        self._taken[len(self.sources) - 1] = member.identity
        return len(self.sources) - 1

    def _take(self, number: int, name: str, member: Servable) -> None:
        if number in self._taken:
            return
        source, now = self.sources[number], size_of(member)
        documents, sizes = self._documents_then[number], source.sizes
        if not sizes[-1].rows:
            sizes = (size_of(as_it_was(member, documents)),)
        if isinstance(member, ServableLayout) and documents < now.documents:
            rows_apart = len(member.of_documents(documents, now.documents))
            sizes += (Size(now.documents, now.rows, rows_apart),)
            self.grown.append(number)
        self.sources[number] = Source(name, sizes, tokens_of(member), source.served)
        self._taken[number] = member.identity

    def _misfit(self, leg: Leg, name: str, number: int) -> str:
        """Why a member cannot go on as the source that had its name."""
        member, was = leg.members[name], self._identity(number)
        what = f"{name!r}" if leg.mixture else "the data"
        if leg.stage is not None:
            what += f" of the stage {leg.stage!r}"
        if "members" in was or "members" in member.identity:
            return f"{what} has changed, and a mixture that is a member cannot"
        now = member.identity
        if shares_a_split(member, was):
            now = {**now, "fingerprint": was["fingerprint"]}
        differences = checks.differences(was, now) or ["its old documents have moved"]
        advice = ""
        if was.get("left_out") != now.get("left_out"):
            advice = ". Other documents of it are now held out for validation by the other bales"
        elif isinstance(member, ServableRows) and was.get("view") != now.get("view"):
            advice = ". A view goes on only if its old documents come first, in their old order"
        elif leg.mixture:
            advice = ". To put other data in its place, give that a new name"
        return f"{what} is not what it was: {'; '.join(differences[:3])}{advice}"
