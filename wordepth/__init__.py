"""Training, evaluation and the `wordepth` command. Importing this package does not import torch."""
