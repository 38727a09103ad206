"""The same as `mmsfdaca train`."""

import sys

from mmsfdaca.cli import main

if __name__ == '__main__':
    main(['train', *sys.argv[1:]])
