"""Ctrl-C and SIGTERM, so that a command that is stopped leaves its files in order."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


class Terminated(KeyboardInterrupt):
    """SIGTERM, which by default would end the process with no clean-up."""


@contextmanager
def sigterm_raises() -> Iterator[None]:
    def terminate(number: int) -> None:
        signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, and the second must not break the clean-up.
        raise Terminated

    with _handled(terminate, signal.SIGTERM):
        yield


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether the block should wind up. The interrupt is raised once it has."""
    received: list[int] = []
    with _handled(received.append, signal.SIGINT, signal.SIGTERM):
        yield lambda: bool(received)
    if received:
        raise Terminated if received[0] == signal.SIGTERM else KeyboardInterrupt


@contextmanager
def _handled(handler: Callable[[int], None], *numbers: int) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: handler(got)))
        yield
