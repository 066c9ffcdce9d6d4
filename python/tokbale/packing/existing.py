"""What a pack does about a bale that is in its folder already."""

from tokbale import _native
from tokbale.errors import BaleError, FolderError, warn
from tokbale.format import names
from tokbale.format.manifest import Manifest
from tokbale.packing import rereading, reuse
from tokbale.packing.plan import Plan
from tokbale.packing.reuse import PackRequest
from tokbale.storage import verification
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.support.supervisor import Supervisor
from tokbale.tokenizer import stored
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine


class ExistingBale:
    def __init__(
        self,
        folder: WritableFolder,
        request: PackRequest,
        plan: Plan,
        engine: Engine | None,
        template: ChatTemplate | None,
        overwrite: bool,
    ) -> None:
        self._folder, self._request, self._plan = folder, request, plan
        self._engine, self._template, self._overwrite = engine, template, overwrite
        # The checksum of a manifest that is known to differ, so its inputs are not read twice.
        self._outdated: str | None = None

    def up_to_date(self, is_just_committed: bool = False) -> StoredBale | None:
        """None if there is no bale, or one to replace. Refuses one that may not be replaced.

        `is_just_committed` says that it was put in place from a work folder that had lain idle.
        """
        files = self._folder.bale_files()
        is_half_committed = names.MANIFEST not in files and self._folder.work.exists()
        if not files or is_half_committed:
            return None
        hint = ""
        try:
            bale = StoredBale.open(self._folder)
            if bale.manifest.checksum == self._outdated:
                return None
            difference = self._difference(bale.manifest)
            if difference is None:
                check(bale, thoroughly=self._overwrite or is_just_committed)
                return bale
            self._outdated = bale.manifest.checksum
            problem = f"it holds a bale of something else: {difference}"
            if self._could_append(bale.manifest):
                hint = "To add what is new to it, say --append. "
        except BaleError as error:
            if is_just_committed:
                return None
            problem = f"its bale does not open ({error})"
        if not self._overwrite:
            raise FolderError(
                f"{self._folder.path}: {problem}. {hint}Replace it with --overwrite, "
                "or choose another folder"
            )
        return None

    def _difference(self, manifest: Manifest) -> str | None:
        return (
            _history_difference(manifest)
            or rereading.tokenizer_difference(manifest, self._engine)
            or rereading.source_difference(manifest, self._plan)
            or reuse.bale_difference(manifest, self._request, self._plan)
            or rereading.reading_difference(manifest, self._plan)
            or self._config_difference(manifest)
        )

    def _could_append(self, manifest: Manifest) -> bool:
        known = {source.name for source in manifest.sources}
        has_new = any(source.name not in known for source in self._plan.sources)
        is_alike = reuse.differs_only_in_inputs(manifest, self._request, self._plan)
        return (has_new or bool(manifest.earlier)) and is_alike and not manifest.has_other_settings

    def _config_difference(self, manifest: Manifest) -> str | None:
        """Another config or template changes no id, so it costs a new pack only if asked to."""
        if self._engine is None or manifest.format_version == 1:
            return None
        current = stored.files_of(self._engine, manifest.tokenizer.markers, self._template)
        for name in (names.TOKENIZER_CONFIG, names.CHAT_TEMPLATE):
            was = manifest.files[name].hash if name in manifest.files else None
            now = _native.blake3(current[name]) if name in current else None
            if was == now:
                continue
            difference = f"the tokenizer's {name} has changed"
            if self._overwrite:
                return difference
            warn(
                f"{self._folder.path}: {difference} since this bale was packed. Its ids are the "
                "same, so it is kept as it is. Pack it again with --overwrite"
            )
        return None


def _history_difference(manifest: Manifest) -> str | None:
    """What no single pack of the same sources would give."""
    if manifest.made_by:
        return f"`tokbale {manifest.made_by}` made it"
    if manifest.earlier and manifest.settings.train_tokenizer:
        return "its tokenizer was trained before sources were appended"
    if manifest.earlier and manifest.settings.cache_key is not None:
        return "sources were appended to it, which its cache_key does not vouch for"
    return None


def check(bale: StoredBale, thoroughly: bool) -> None:
    """Raises `BaleError` if a file has the wrong size or, `thoroughly`, the wrong hash."""
    if not thoroughly:
        bale.check_sizes()
        return
    supervisor = Supervisor()
    supervisor.run(lambda: verification.verify_files(bale, supervisor.control))
