"""TUDataset sets by name, downloaded once into the user's cache."""

import os
import tempfile
import zipfile
from pathlib import Path

from qgt_core import InputError
from qgt_core.cache import cache_folder
from qgt_core.runs.files import is_sealed, seal
from qgt_data.files.opening import MAX_BYTES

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


def _download(url: str, path: Path) -> str | None:
    """Fetch a zip file to ``path`` and seal it, or say what went wrong."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=_SizeGuard(), chunk_size=2**16, timeout=_TIMEOUT_SECONDS
    )
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as folder:
        try:
            fetched = Path(pooch.retrieve(url, None, path.name, folder, downloader=downloader))
        except OSError as error:
            if status := getattr(getattr(error, "response", None), "status_code", None):
                return f"HTTP {status}"
            kind = type(error).__name__
            return (
                "no connection" if "Connection" in kind else kind if error.args[1:] else str(error)
            )
        if not zipfile.is_zipfile(fetched):
            return "the answer is no zip file"
        seal(fetched)
        fetched.replace(path)
    return None


def fetch_tu(name: str, otherwise: str) -> Path:
    """The cached zip of a set. ``QGT_TU_URL`` names a mirror.

    ``otherwise`` says, for the message, what else the name was not.
    """
    path = cache_folder() / "datasets" / f"{name}.zip"
    if zipfile.is_zipfile(path):
        return path
    if os.path.lexists(path) and not is_sealed(path):
        raise InputError(f"{path} is no zip file, and qgt did not write it. Move it away.")
    url = f"{os.environ.get('QGT_TU_URL', TU_URL).rstrip('/')}/{name}.zip"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        cause = _download(url, path)
    except OSError as error:
        raise InputError(f"Cannot keep {path}: {error.strerror}. Set QGT_CACHE_DIR.") from None
    if cause is None:
        return path
    raise InputError(
        f"{name!r} is {otherwise}, and downloading {url} failed ({cause}). Check the name, or "
        "fetch that file elsewhere and pass its path."
    )
