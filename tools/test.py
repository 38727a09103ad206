"""The same as `mmsfdaca test`."""

import sys

from mmsfdaca.cli import main

if __name__ == '__main__':
    main(['test', *sys.argv[1:]])
