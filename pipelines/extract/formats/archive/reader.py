"""Skip an archive that was found in a folder, with a reason that says how to load its logs."""

from collections.abc import Iterable

from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log


def claims(file: File) -> bool:
    return True


def read(file: File) -> Iterable[Log]:
    if file.listed.member:
        raise NotALog("it is an archive inside an archive. To load the logs in it, unpack the outer one.")
    raise NotALog("it is an archive. To load the logs in it, name it directly: `runlake ingest ARCHIVE`.")
