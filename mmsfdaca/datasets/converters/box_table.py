"""A CSV table with one row a box, under the column names that people and tools give it."""

from pathlib import Path

from mmsfdaca.datasets.converters.plan import Box
from mmsfdaca.datasets.converters.text import number, read_table
from mmsfdaca.errors import InputError, some_of

_DEFAULT_CLASS = 'lesion'
# In each list the first that the table has is used.
_FILE_COLUMNS = (
    'file',
    'filename',
    'path',
    'filepath',
    'image',
    'imagepath',
    'imagename',
    'imageid',
)
_CLASS_COLUMNS = (
    *('classname', 'categoryname', 'labelname', 'class', 'label', 'category', 'tag'),
    *('classid', 'categoryid', 'labelid'),
)
_CORNERS = ('x1 y1 x2 y2', 'xmin ymin xmax ymax', 'x0 y0 x1 y1', 'left top right bottom')
_STARTS = ('x y', 'xmin ymin', 'x1 y1', 'left top')
# A bare `width` comes last, since beside any other it is the image's.
_SIZES = (
    'bboxwidth bboxheight',
    'boxwidth boxheight',
    'bboxw bboxh',
    'boxw boxh',
    'w h',
    'width height',
)
_BLANKS = ('', 'na', 'n/a', 'nan', 'null')


def read_boxes(path: Path, notes: list[str]) -> list[tuple[str, str, list[Box]]]:
    """For each row: its place, its file, and its box unless the coordinates are blank."""
    rows = read_table(path, _FILE_COLUMNS)
    if not rows:
        return []
    header = list(rows[0][1])
    file = next(name for name in _FILE_COLUMNS if name in header)
    label = next((name for name in _CLASS_COLUMNS if name in header), '')
    columns, is_sized = _box_columns(header, path)
    if unread := [name for name in header if name not in ('', file, label, *columns)]:
        notes.append(f'These columns of the table were not read: {some_of(unread, 20)}')
    if not label:
        notes.append(f'The table has no column `class`, so every box is a {_DEFAULT_CLASS}')

    def boxes_in(row: dict[str, str], place: str) -> list[Box]:
        if all(row[column].lower() in _BLANKS for column in columns):
            return []
        x1, y1, x2, y2 = (number(row[column], f'{place}, {column}') for column in columns)
        if is_sized:
            x2, y2 = x1 + x2, y1 + y2
        if x2 - x1 < 1 or y2 - y1 < 1:
            raise InputError(
                f'{place}: the box is under a pixel across; {",".join(columns)} must be pixels, '
                'not shares of the image, with no thousands separator'
            )
        if label and not row[label]:
            raise InputError(f'{place}: the box has no class')
        return [Box(row[label] if label else _DEFAULT_CLASS, x1, y1, x2, y2)]

    return [(place, row[file], boxes_in(row, place)) for place, row in rows]


def _box_columns(header: list[str], path: Path) -> tuple[list[str], bool]:
    """The four columns, and whether the last two are a size and not a corner."""

    def first_of(forms: tuple[str, ...], prefixes: tuple[str, ...]) -> list[str]:
        spelt = ([prefix + name for name in form.split()] for prefix in prefixes for form in forms)
        return next((names for names in spelt if set(names) <= set(header)), [])

    prefixes = ('bbox', 'box', '')
    if corners := first_of(_CORNERS, prefixes):
        return corners, False
    start, size = first_of(_STARTS, prefixes), first_of(_SIZES, ('',))
    if not start or not size:
        raise InputError(
            f'{path} needs the columns x1,y1,x2,y2 or x,y,w,h; it has {some_of(header, 20)}'
        )
    return start + size, True
