"""No output is, holds or replaces an input, and one run at a time owns a folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsfdaca.errors import InputError
from mmsfdaca.files import owning, protect_inputs, write_text

FOLDERS = ['a', 'a/b', 'c']
FILES = ['one', 'a/two', 'a/b/three', 'c/four']
LINKS = ['link', 'a/link', 'c/link']
links = st.dictionaries(st.sampled_from(LINKS), st.sampled_from(FOLDERS + FILES))


def make_tree(root, targets, hard):
    for name in FOLDERS:
        (root / name).mkdir()
    for name in FILES:
        (root / name).write_text(name)
    for name, target in targets.items():
        (os.link if hard and target in FILES else os.symlink)(root / target, root / name)


def scribble(path, depth=0):
    """The most careless command: it writes in place over everything that it can reach."""
    if path.is_file():
        path.write_text('lost')
    elif path.is_dir() and depth < 8:
        for child in path.iterdir():
            scribble(child, depth + 1)


@given(links, st.booleans(), st.sampled_from(FILES), st.sampled_from(FOLDERS + FILES + LINKS))
def test_an_output_is_refused_exactly_if_writing_it_could_harm_the_input(targets, hard, read, out):
    with tempfile.TemporaryDirectory() as name:
        make_tree(root := Path(name), targets, hard)
        try:
            protect_inputs([root / read], [root / 'new' / '..' / out])
            refused = False
        except InputError:
            refused = True
        scribble(root / out)
        assert refused == ((root / read).read_text() == 'lost')


def test_an_output_may_lie_inside_an_input_folder_but_not_be_or_hold_it(tmp_path):
    make_tree(tmp_path, {}, hard=False)
    protect_inputs([tmp_path / 'a', None], [tmp_path / 'a/new', None])
    with pytest.raises(InputError, match='is an input'):
        protect_inputs([tmp_path / 'a'], [tmp_path / 'a/b/..'])
    with pytest.raises(InputError, match='holds the input'):
        protect_inputs([tmp_path / 'a/b'], [tmp_path])


def test_two_outputs_cannot_be_one(tmp_path):
    make_tree(tmp_path, {'link': 'c'}, hard=False)
    with pytest.raises(InputError, match='another output'):
        protect_inputs([], [tmp_path / 'c/new', tmp_path / 'link/new'])


def test_writing_goes_through_no_link(tmp_path):
    make_tree(tmp_path, {'link': 'one', '.draft-link': 'one'}, hard=False)
    write_text(tmp_path / 'link', 'new')
    assert (tmp_path / 'one').read_text() == 'one'


def test_a_folder_has_one_owner_until_that_process_ends(tmp_path):
    code = (
        'import sys; from mmsfdaca.files import owning\n'
        'with owning(sys.argv[1]): print(flush=True); input()'
    )
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([sys.executable, '-c', code, tmp_path / 'out'], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match='another run is writing'), owning(tmp_path / 'out'):
            pass
        other.kill()
    with owning(tmp_path / 'out'):
        pass
