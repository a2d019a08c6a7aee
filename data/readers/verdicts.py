"""A file of verdicts that some judge gave."""

from pathlib import Path

from ..errors import InputError
from ..rows import RecordedVerdict
from .read_options import ReadOptions
from .row_files import Located, read_rows


def read_verdicts(path: Path, reading: ReadOptions) -> dict[tuple[str, str], RecordedVerdict]:
    """Each label is on its criterion's scale in `reading.shapes`, or is ERROR."""
    seen: dict[tuple[str, str], Located[RecordedVerdict]] = {}
    for found in read_rows(path, RecordedVerdict, reading):
        if not found.row.label:
            scale = reading.shape(found.row.criterion).scale
            raise InputError(
                f"{found.place}: `label` is empty. Write {scale.listed} there, "
                "or ERROR if the judge gave no verdict."
            )
        first = seen.setdefault((found.row.id, found.row.criterion), found)
        if first.row != found.row:
            raise InputError(
                f"{found.place}: a second verdict for `{found.row.id}` ({first.place}). "
                "Give one judge's verdicts at a time."
            )
    if not seen:
        raise InputError(f"{path} holds no verdicts. Check that it is the right file.")
    return {key: found.row for key, found in seen.items()}
