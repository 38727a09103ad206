"""The process that does one run."""

import sys
from pathlib import Path

from mmsfdaca.apis.benchmark.worker import attempt

attempt(Path(sys.argv[1]))
