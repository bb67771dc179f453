"""Measures a bundle."""
