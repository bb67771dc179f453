"""The error that every part of the toolkit raises for a cause that the user can put right."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_FAULTS_NAMED = 10


class WordepthError(Exception):
    """Bad input, a damaged file or a missing back end. The message names the cause."""


@contextmanager
def explained(what_failed: str, *kinds: type[BaseException]) -> Iterator[None]:
    """Turn a library's errors of these kinds into a `WordepthError` that starts with `what_failed`."""
    try:
        yield
    except WordepthError:
        raise
    except kinds as error:
        raise WordepthError(f"{what_failed}: {getattr(error, 'strerror', None) or error}") from error


def raise_together(faults: Sequence[WordepthError], total: int) -> None:
    """For a job in which one bad file must not stop the others."""
    if faults:
        heading = [f"{len(faults)} of {total} frames are unusable:"] if total > 1 else []
        raise WordepthError("\n  ".join([*heading, *map(str, faults[:_FAULTS_NAMED])]))


def install_command(extras: str) -> str:
    return f'`pip install ".[{extras}]"` in the WorDepth checkout'
