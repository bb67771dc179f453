"""A forked child has its parent's objects, but not their threads or their CUDA context."""

import ctypes
import os
import weakref

_bound_to_the_parent: "weakref.WeakSet[object]" = weakref.WeakSet()


def never_free_in_a_child(value: object) -> None:
    """Freeing an ONNX Runtime session joins its threads, so in a child it never returns, even at exit."""
    _bound_to_the_parent.add(value)


def _leak() -> None:
    for value in _bound_to_the_parent:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)
