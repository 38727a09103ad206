"""Import GDCM before pydicom does, so that a user's folder named `dl` cannot break it.

GDCM tries `import dl`, meaning Python 2's module, and crashes if anything else answers.
"""

import sys
from contextlib import suppress
from importlib import import_module

_users_module = sys.modules.pop('dl', None)
sys.modules['dl'] = None  # type: ignore[assignment]  # makes the import fail, as GDCM expects
try:
    with suppress(ImportError):  # pydicom names the missing decoder if a file needs it
        import_module('gdcm')
finally:
    del sys.modules['dl']
    if _users_module:
        sys.modules['dl'] = _users_module
