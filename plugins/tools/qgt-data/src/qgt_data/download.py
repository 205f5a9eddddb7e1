"""TUDataset sets by name, downloaded once into the user's cache."""

import os
import zipfile
from pathlib import Path

from qgt_core import InputError
from qgt_core.cache import cache_folder
from qgt_data.files import MAX_BYTES
from qgt_data.generators import BUILT_IN

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
_TIMEOUT_SECONDS = 20


class _SizeGuard:
    """Stands where pooch expects a progress bar, and stops a download that is too large."""

    total = received = 0

    def update(self, size: int) -> None:
        self.received += size
        if max(self.total, self.received) > MAX_BYTES:
            raise OSError("it is over the size limit")

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        pass


def fetch_tu(name: str) -> Path:
    """The cached zip of a set. ``QGT_TU_URL`` names a mirror."""
    path = cache_folder() / "datasets" / f"{name}.zip"
    if zipfile.is_zipfile(path):
        return path
    import pooch

    url = f"{os.environ.get('QGT_TU_URL', TU_URL).rstrip('/')}/{name}.zip"
    path.unlink(missing_ok=True)
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=_SizeGuard(), chunk_size=2**16, timeout=_TIMEOUT_SECONDS
    )
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=downloader)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__ if error.args[1:] else error
        cause = "no connection" if "Connection" in type(error).__name__ else cause
    else:
        if zipfile.is_zipfile(path):
            return path
        path.unlink()
        cause = "the answer is no zip file"
    raise InputError(
        f"{name!r} is no file, folder or built-in set ({', '.join(BUILT_IN)}), and downloading "
        f"{url} failed ({cause}). Check the name, or fetch that file elsewhere and pass its path."
    )
