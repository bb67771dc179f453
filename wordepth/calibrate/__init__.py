"""`wordepth calibrate`: fits a camera's scale to measurements."""
