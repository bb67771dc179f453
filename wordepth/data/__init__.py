"""Frames with measured depth, as data sets lay them out on disk."""
