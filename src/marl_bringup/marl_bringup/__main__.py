"""`python -m marl_bringup` is `marl`."""

import sys

from marl_bringup.cli import main

sys.exit(main())
