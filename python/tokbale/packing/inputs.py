"""From the sources that a user names to a plan."""

from collections.abc import Mapping

from msgspec.structs import replace

from tokbale.errors import ArgumentError
from tokbale.format.settings import PackSettings
from tokbale.packing.plan import Plan
from tokbale.sources.base import Pipe, Source
from tokbale.sources.benchmarks import load_benchmarks
from tokbale.sources.finding import Finder
from tokbale.support.terminal import Reporter


def plan_for(
    finder: Finder,
    main: object,
    held_out: Mapping[str, object] | None,
    decontaminate: object,
    settings: PackSettings,
    reporter: Reporter,
    executor: str = "local",
) -> Plan:
    sources = sources_for(finder, main, held_out, settings, executor)
    if not settings.decontaminate:
        return Plan(sources, settings)
    benchmarks = load_benchmarks(
        decontaminate, settings.ngram, reporter, corpus=sources, hub_commits=finder.commits
    )
    return Plan(sources, replace(settings, decontaminate=benchmarks.digests), benchmarks=benchmarks)


def sources_for(
    finder: Finder,
    main: object,
    held_out: Mapping[str, object] | None,
    settings: PackSettings,
    executor: str,
) -> list[Source]:
    """The sources of the holdouts, and then the main ones."""
    found = []
    for number, given in enumerate((held_out or {}).values()):
        for source in finder.find(given):
            source.holdout = number
            found.append(source)
    found += finder.find(main)
    pipes = [source.name for source in found if isinstance(source, Pipe)]
    if len(set(pipes)) < len(pipes):
        raise ArgumentError("standard input, or any pipe, can be read only once")
    if executor == "ray" and (
        local := next((source for source in found if source.is_one_shot), None)
    ):
        raise ArgumentError(
            f"{local.name} cannot be divided among Ray workers. Save it to files first"
        )
    finder.warn_of_surprises(found, settings)
    return found
