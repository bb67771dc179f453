"""`python -m wordepth`, which is how `torchrun` starts training."""

from wordepth.cli import main

raise SystemExit(main())
