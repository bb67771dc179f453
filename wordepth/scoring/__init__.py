"""Scores depth against measured depth."""
