"""Writes captions."""
