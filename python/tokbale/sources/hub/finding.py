"""Finds the files of a data set on the Hugging Face Hub, at one commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from huggingface_hub import HfApi, errors
from huggingface_hub.hf_api import RepoFile

from tokbale.errors import Error, FileError, warn
from tokbale.format.manifest import SourceEntry
from tokbale.net import retrying
from tokbale.net.hub import TIMEOUT_SECONDS, Address, explained, is_absence
from tokbale.sources import listing
from tokbale.sources.base import Source
from tokbale.sources.hub import card as hub_card
from tokbale.sources.hub import offline as hub_offline
from tokbale.sources.hub import repo as hub_repo
from tokbale.sources.hub.choice import Choice
from tokbale.sources.hub.repo import Entry, HubFile, Snapshot
from tokbale.support.terminal import Notify


def find(
    given: str,
    commits: dict[str, str],
    packed: Callable[[], Sequence[SourceEntry]],
    notify: Notify,
    is_benchmark: bool,
) -> list[Source]:
    """`commits` pins revisions, and gains the one that is resolved here.

    `packed` gives the sources of the bale in the output folder, for when the Hub cannot be asked.
    """
    address = Address.parse(given)
    key = f"{address.repo}@{address.revision}"
    revision = commits.get(key, address.revision)

    def is_known_already() -> bool:
        recalled = hub_offline.recall(address, revision, packed())
        if recalled is None or not recalled.is_whole:
            return False
        return hub_offline.is_pinned(revision, recalled.snapshot.commit)

    try:
        snapshot = retrying.retried(
            lambda: _ask(address, revision),
            str(address),
            notify,
            is_final=lambda _: is_known_already(),
        )
    except Exception as error:
        if not (isinstance(error, errors.OfflineModeIsEnabled) or retrying.is_passing(error)):
            raise explained(str(address), error) from None
        snapshot, paths = _without_the_hub(address, revision, packed(), error, notify, is_benchmark)
    else:
        names_in = partial(_names_in, address, snapshot, notify)
        paths = Choice(address, snapshot, notify, names_in, is_benchmark).paths()
    commits[key] = snapshot.commit
    return [HubFile(address, snapshot, path, notify) for path in paths]


def _ask(address: Address, revision: str) -> Snapshot:
    api = HfApi()
    info = api.dataset_info(address.repo, revision=revision, timeout=TIMEOUT_SECONDS)
    commit, card = str(info.sha), None
    if info.card_data is not None:
        card = {key: info.card_data.get(key) for key in ("configs", "license")}
    files = _list(api, address, commit)
    return Snapshot(commit, files, _license(card or {}, info.tags or ()), card)


def _license(card: Mapping[str, object], tags: Sequence[str] = ()) -> str | None:
    tagged = [tag.removeprefix("license:") for tag in tags if tag.startswith("license:")]
    named = card.get("license") or tagged
    licenses = named if isinstance(named, list) else [named]
    return ", ".join(map(str, licenses)) or None


def _list(api: HfApi, address: Address, commit: str) -> dict[str, Entry]:
    """The file at the address, or else the files in which its folder or glob may lie."""
    repo, path = address.repo, address.path
    if path and "*" not in path:
        entries = api.get_paths_info(repo, [path], revision=commit, repo_type="dataset")
        if named := _files_among(entries):
            return named
    folder = listing.fixed_part(path).rstrip("/") or None
    return _files_among(
        api.list_repo_tree(repo, folder, recursive=True, revision=commit, repo_type="dataset")
    )


def _files_among(entries: Iterable[object]) -> dict[str, Entry]:
    return {
        entry.path: Entry(entry.size, entry.blob_id)
        for entry in entries
        if isinstance(entry, RepoFile)
    }


def _names_in(address: Address, snapshot: Snapshot, notify: Notify, folder: str) -> set[str]:
    """The names directly in a folder. The Hub is asked only for one that has not been listed."""
    prefix = f"{folder}/" if folder else ""
    listed = listing.fixed_part(address.path).rstrip("/")

    def ask() -> list[str]:
        entries = list(
            HfApi().list_repo_tree(
                address.repo, folder or None, revision=snapshot.commit, repo_type="dataset"
            )
        )
        # One of them may be read next, as a table's log is.
        snapshot.files.update(_files_among(entries))
        return [entry.path for entry in entries]

    if not listed or prefix.startswith(f"{listed}/"):
        paths = list(snapshot.files)
    else:
        try:
            paths = retrying.retried(ask, str(address), notify)
        except Exception as error:
            if not is_absence(error):
                raise explained(str(address), error) from None
            paths = []
    return {path[len(prefix) :].partition("/")[0] for path in paths if path.startswith(prefix)}


def _without_the_hub(
    address: Address,
    revision: str,
    packed: Sequence[SourceEntry],
    error: Exception,
    notify: Notify,
    is_benchmark: bool,
) -> tuple[Snapshot, list[str]]:
    is_by_choice = isinstance(error, errors.OfflineModeIsEnabled)
    why = "HF_HUB_OFFLINE is set" if is_by_choice else retrying.reason(error)
    problem = f"{address}: the Hub cannot be reached ({why})"
    recalled = hub_offline.recall(address, revision, packed)
    if recalled is None:
        commit = hub_offline.commit_in(address.repo, packed)
        advice = ""
        if commit and not hub_offline.is_pinned(revision, commit):
            pinned = address._replace(typed_revision=commit)
            advice = f". To use the bale that is here, name its commit: '{pinned}'"
        raise FileError(f"{problem}, and its cache does not have this{advice}") from None

    snapshot = recalled.snapshot
    message = f"{problem}. Going by {recalled.witness}, at commit {snapshot.commit}"
    if not recalled.is_whole:
        surplus = "" if address.path else ", or hold some that the data set's card leaves out"
        warn(f"{message}. That may lack files which the Hub has{surplus}")
    elif not is_by_choice and not hub_offline.is_pinned(revision, snapshot.commit):
        warn(f"{message}. {revision} may have moved on")
    else:
        notify(message)
    if recalled.is_chosen:
        return snapshot, list(snapshot.files)
    choice = Choice(address, snapshot, notify, None, is_benchmark)
    # Only the licence is wanted of the card here, and a pack can do without that.
    with suppress(Error):
        if hub_repo.cached(address.repo, snapshot.commit, hub_card.CARD):
            snapshot = snapshot._replace(license=_license(choice.card()))
    return snapshot, choice.paths()
