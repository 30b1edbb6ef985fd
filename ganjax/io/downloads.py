"""Files that their authors publish, downloaded once and checked against their SHA-256."""

import dataclasses
from pathlib import Path, PurePosixPath

from ganjax.io import files
from ganjax.types import UserError


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    sha256: str

    @property
    def path(self) -> Path:
        """Where the file is kept. On a machine without a network, put it there."""
        return files.cache("downloads") / f"{self.sha256[:8]}-{PurePosixPath(self.url).name}"

    def fetch(self) -> Path:
        """The local file. It is downloaded if it is missing or has another checksum."""
        import pooch

        try:
            return Path(pooch.retrieve(self.url, f"sha256:{self.sha256}", self.path.name, self.path.parent))
        except (OSError, ValueError) as error:  # the second is for a wrong checksum
            raise UserError(
                f"{self.url} could not be downloaded: {error}\nIf you have that file, copy it to {self.path}"
            ) from error
