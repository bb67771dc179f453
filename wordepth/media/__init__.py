"""Reads and writes images, videos, bags and camera files."""
