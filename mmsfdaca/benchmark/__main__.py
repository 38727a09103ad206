"""The process that does one run."""

import sys
from pathlib import Path

from mmsfdaca.benchmark.worker import attempt

attempt(Path(sys.argv[1]))
