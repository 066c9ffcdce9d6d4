"""From a path or URL, as a user gives it, to the folder that a bale is to be written into."""

from tokbale.storage.bale_folder import BaleFolder
from tokbale.storage.opening import DEFAULT_CACHE_BYTES
from tokbale.storage.writable import WritableFolder
from tokbale.support.files import StrPath, local_path, url_in


def output_at(given: StrPath) -> WritableFolder:
    url = url_in(given)
    if url is None:
        return BaleFolder(local_path(given))
    from tokbale.storage.remote.bale_output.bale_folder import RemoteBaleFolder
    from tokbale.storage.remote.writers.choosing import writer_at

    return RemoteBaleFolder(writer_at(url), DEFAULT_CACHE_BYTES)
