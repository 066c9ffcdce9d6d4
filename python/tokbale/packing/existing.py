"""What a pack does about a bale that is in its folder already."""

from tokbale.errors import BaleError, FolderError
from tokbale.format import names
from tokbale.packing import reuse
from tokbale.packing.plan import Plan
from tokbale.packing.reuse import PackRequest
from tokbale.storage import verification
from tokbale.storage.bale_folder import BaleFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.supervisor import Supervisor


class ExistingBale:
    def __init__(
        self, folder: BaleFolder, request: PackRequest, plan: Plan, overwrite: bool
    ) -> None:
        self._folder, self._request, self._plan, self._overwrite = folder, request, plan, overwrite
        # The checksum of a manifest that is known to differ, so its inputs are not read twice.
        self._outdated: str | None = None

    def up_to_date(self, is_just_committed: bool = False) -> StoredBale | None:
        """None if there is no bale, or one to replace. Refuses one that may not be replaced.

        `is_just_committed` says that it was put in place from a work folder that had lain idle.
        """
        files = self._folder.bale_files()
        is_half_committed = names.MANIFEST not in files and self._folder.work.path.exists()
        if not files or is_half_committed:
            return None
        try:
            bale = StoredBale.open(self._folder.path)
            if bale.manifest.checksum == self._outdated:
                return None
            difference = reuse.bale_difference(bale.manifest, self._request, self._plan)
            if difference is None:
                _check(bale, thoroughly=self._overwrite or is_just_committed)
                return bale
            self._outdated = bale.manifest.checksum
            problem = f"it holds a bale of something else: {difference}"
        except BaleError as error:
            if is_just_committed:
                return None
            problem = f"its bale does not open ({error})"
        if not self._overwrite:
            raise FolderError(
                f"{self._folder.path}: {problem}. Replace it with --overwrite, "
                "or choose another folder"
            )
        return None


def _check(bale: StoredBale, thoroughly: bool) -> None:
    if not thoroughly:
        bale.check_sizes()
        return
    supervisor, fingerprint = Supervisor(), bale.manifest.fingerprint
    supervisor.run(lambda: verification.verify(bale.folder.path, supervisor.control, fingerprint))
