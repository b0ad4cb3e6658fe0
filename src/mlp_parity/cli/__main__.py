"""`python -m mlp_parity.cli`."""

from mlp_parity.cli import main

raise SystemExit(main())
