"""The footers of the Parquet files that a run is reading."""

from threading import Lock
from typing import Any
from weakref import WeakValueDictionary


class Footers:
    """One may take tens of megabytes, so the pieces of a file that are open at once share it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._by_path: WeakValueDictionary[str, Any] = WeakValueDictionary()

    def of(self, path: str, file: Any) -> Any:
        """The footer of the local file at `path`, which is open as `file`."""
        from pyarrow import parquet

        with self._lock:
            footer = self._by_path.get(path)
            if footer is None:
                footer = self._by_path[path] = parquet.read_metadata(file)
            return footer
