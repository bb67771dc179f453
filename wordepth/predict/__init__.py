"""`wordepth predict`: from files and recordings to depth."""
