#!/usr/bin/env bash
# Everything that needs a GPU: the fast paths' tests on it, then the benchmark, given these arguments.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python}

"$python" -c 'import sys, torch; print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit("there is no GPU")'
"$python" -m pytest -q tests/fast tests/test_algorithm.py
"$python" benchmarks/step.py "$@"
