"""Adding to a file of lines, so that it never holds half of one."""

import errno
import os
from pathlib import Path
from typing import BinaryIO


def append_whole(file: BinaryIO, data: bytes, *, sync: bool = False) -> None:
    """Add all of `data`, or nothing. `file` is opened as `ab+`, with no buffer.

    It starts on a line of its own, as an editor or a crash may have left the last one open.
    """
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - 1))
    data = data if file.read(1) in (b"", b"\n") else b"\n" + data
    try:
        # A full disk takes what fits, and reports no error.
        if file.write(data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if sync:
            os.fsync(file.fileno())
    except OSError:
        file.truncate(end)
        raise


def append_to(path: Path, data: bytes) -> os.stat_result:
    """Add `data` to the file that has this name now, and flush it. Gives the file's state after.

    Editors, `sed -i` and git put a new file in a name's place, so a file kept open may be no one's.
    """
    for _ in range(3):
        with path.open("ab+", buffering=0) as file:
            append_whole(file, data, sync=True)
            written = os.fstat(file.fileno())
        if path.exists() and os.path.samestat(written, path.stat()):
            return written
    raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
