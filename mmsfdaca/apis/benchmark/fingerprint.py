"""What makes two runs the same: their config, code, starting weights and data files."""

import hashlib
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from mmdet.registry import HOOKS, MODELS, PARAM_SCHEDULERS, TRANSFORMS

import mmsfdaca.register  # noqa: F401
from mmsfdaca.apis.benchmark.data import data_of
from mmsfdaca.config.loading import imports_of
from mmsfdaca.config.text import nested_dicts

RECIPE_KEYS = ('model', 'custom_hooks', 'param_scheduler')
REGISTRIES = (MODELS, TRANSFORMS, HOOKS, PARAM_SCHEDULERS)
HARMLESS = ('load_from', 'log_level', 'note', 'num_workers', 'persistent_workers')


class Fingerprints:
    """Reads each file once, so make a new one when files may have changed."""

    def __init__(self) -> None:
        self._digest = cache(_file_digest)

    def __call__(self, config: dict) -> str:
        files = [*_code_files(config), *(data.path for data in data_of(config))]
        if config.get('load_from'):
            files.append(Path(config['load_from']))
        text = repr([_essence(config), *map(self._digest, files)])
        return hashlib.sha256(text.encode()).hexdigest()[:12]


def _file_digest(path: Path) -> str:
    """Of a folder, only the names inside count."""
    digest = hashlib.sha256()
    if path.is_dir():
        digest.update(repr(sorted(file.name for file in path.rglob('*'))).encode())
    elif path.is_file():
        with path.open('rb') as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _essence(value: object) -> object:
    if isinstance(value, dict):
        keys = sorted(value.keys() - set(HARMLESS), key=str)
        return {key: _essence(value[key]) for key in keys}
    return list(map(_essence, value)) if isinstance(value, list | tuple) else value


def _code_files(config: dict) -> list[Path]:
    """The modules behind the model, its hooks and the user's imports, and those that they use."""
    imports = [name for name in imports_of(config) if name != 'mmsfdaca']
    packages = {name.split('.')[0] for name in (*imports, 'mmsfdaca')}
    kinds = [part.get('type') for part in nested_dicts([config.get(key) for key in RECIPE_KEYS])]
    parts = [one.get(kind) for kind in kinds if isinstance(kind, str) for one in REGISTRIES]
    waiting: list = [*filter(None, parts), *map(sys.modules.get, imports)]
    files: dict[str, Path] = {}
    while waiting:
        module = _module_of(waiting.pop())
        if module and module.__name__ not in files and (path := _own_file(module, packages)):
            files[module.__name__] = path
            if module is not sys.modules['mmsfdaca']:  # whose contents depend on what has run
                waiting += vars(module).values()
    return [files[name] for name in sorted(files)]


def _module_of(value: object) -> ModuleType | None:
    return inspect.getmodule(value) if inspect.ismodule(value) or callable(value) else None


def _own_file(module: ModuleType, packages: set[str]) -> Path | None:
    """Its file, if it is in one of `packages` or is the user's own, in the working directory."""
    path = Path(vars(module).get('__file__') or '')
    local = path.is_relative_to(Path.cwd()) and not path.is_relative_to(sys.prefix)
    return path if path.is_file() and (local or module.__name__.split('.')[0] in packages) else None
