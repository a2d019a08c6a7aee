"""Adding to a file of lines, so that it never holds half of one."""

import errno
import os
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
