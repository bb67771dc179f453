"""The WorDepth network."""

from wordepth.model.wordepth import WorDepth

__all__ = ["WorDepth"]
