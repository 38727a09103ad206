import json

import pytest

import mmsfdaca  # noqa: F401 - lets mmdet load without compiled ops


@pytest.fixture
def save(tmp_path):
    """Write JSON under a name in the test's folder, and return the path."""

    def save(content, name='gt.json'):
        path = tmp_path / name
        path.write_text(json.dumps(content))
        return path

    return save
