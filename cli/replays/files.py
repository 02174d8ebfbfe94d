"""Output files, checked before the work and written whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from cli.errors import CommandFailed, Exit


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[str | Path | None]) -> None:
    """`outputs` are by flag."""
    taken = {os.path.realpath(name): "an input" for name in inputs if name}
    for flag, path in outputs.items():
        try:
            if _is_stream(path):
                continue
            place = os.path.realpath(path)
            if problem := f"it is also {taken[place]}" if place in taken else _obstacle(Path(place)):
                raise CommandFailed(f"{flag}: cannot write {path}: {problem}.", Exit.BAD_INPUT)
        except OSError as error:
            raise CommandFailed(f"{flag}: cannot write {path}: {error.strerror}.", Exit.BAD_INPUT) from None
        taken[place] = f"given to {flag}"


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    with tempfile.TemporaryFile(dir=path.parent):
        return None


def write_all(texts: Iterable[tuple[Path, str]]) -> None:
    """No file is replaced until all are written."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in texts:
            if _is_stream(path):
                path.write_bytes(text.encode())
                continue
            place = path.resolve()
            drafts[place] = place.with_name(f".muster-{os.getpid()}-{len(drafts)}.part")
            drafts[place].write_bytes(text.encode())
            if place.exists():
                drafts[place].chmod(place.stat().st_mode)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
