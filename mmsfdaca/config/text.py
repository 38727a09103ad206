"""Configs to and from Python text, without running any of it."""

import ast
import keyword
from collections.abc import Iterator
from typing import Any

from mmsfdaca.errors import InputError

WIDTH = 100


def config_text(config: dict) -> str:
    """A config file. mmengine's own formatter takes seconds over one."""
    if odd := [key for key in config if not _is_name(key)]:
        raise InputError(f'{odd[0]!r} cannot be a config key')
    return ''.join(f'{key} = {_text(value, 0, len(key) + 3)}\n' for key, value in config.items())


def parse_config(text: str) -> dict:
    """Read a config as mmengine stores it in a checkpoint: assignments of literals and `dict`s."""
    try:
        statements: Any = _DictCallsToLiterals().visit(ast.parse(text)).body
        return {line.targets[0].id: ast.literal_eval(line.value) for line in statements}
    except (SyntaxError, ValueError, AttributeError) as error:
        raise InputError('the config inside the checkpoint is code, which is never run') from error


def nested_dicts(value: object) -> Iterator[dict]:
    """Every dict in a config, outermost first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested_dicts(item)


class _DictCallsToLiterals(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.AST:
        self.generic_visit(call)
        if getattr(call.func, 'id', None) != 'dict':
            return call
        if call.args:
            return call.args[0]
        names: list = [ast.Constant(item.arg) for item in call.keywords]
        return ast.Dict(names, [item.value for item in call.keywords])


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def _text(value: object, depth: int, used: int) -> str:
    if isinstance(value, dict):
        named = all(map(_is_name, value))
        ends = ('dict(', ')') if named else ('{', '}')
        items = [(f'{key}=' if named else f'{key!r}: ', item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        ends = ('[', ']') if isinstance(value, list) else ('(', ')')
        items = [('', item) for item in value]
    elif isinstance(value, float) and abs(value) == float('inf'):
        return f"float('{value}')"
    elif isinstance(value, str):
        return repr(value).replace('{{', r'\x7b\x7b')  # mmengine would fill in such a template
    elif isinstance(value, int | float | range | None):
        return repr(value)
    else:
        raise InputError(f'a config can hold only text, numbers, lists and dicts, not {value!r}')
    indent = '    ' * (depth + 1)
    parts = [lead + _text(item, depth + 1, len(indent + lead)) for lead, item in items]
    line = ', '.join(parts) + (',' if ends[0] == '(' and len(parts) == 1 else '')
    if '\n' not in line and used + len(line) + 7 <= WIDTH:
        return ends[0] + line + ends[1]
    return ends[0] + ''.join(f'\n{indent}{part},' for part in parts) + f'\n{indent[4:]}{ends[1]}'
