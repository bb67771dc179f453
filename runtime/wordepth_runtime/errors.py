"""The error that every part of the toolkit raises for a cause that the user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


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


def install_command(extras: str) -> str:
    return f'`pip install ".[{extras}]"` in the WorDepth checkout'
