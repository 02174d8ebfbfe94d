"""Text in the files that people save and open."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(data: bytes) -> str:
    """By its byte order mark, else by the NUL that UTF-16 gives a first character of ASCII."""
    unmarked = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def inert(cell: str) -> str:
    """For CSV. A spreadsheet would run a cell that starts like a formula, also behind white space."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs else cell
