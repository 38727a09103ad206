"""What a row of the table can be: `source`, `oracle`, a recipe, or an ablation of SF-DACA."""

from pathlib import Path

from mmsfdaca.config import join, load_config, load_recipe, shipped_configs, with_options
from mmsfdaca.config.loading import find_config
from mmsfdaca.config.text import parse_config
from mmsfdaca.errors import InputError


def shipped(folder: str, name: str) -> Path | None:
    """The shipped config `folder/name`. A path of the user's never matches one."""
    files = (path for path in (shipped_configs() / folder).glob('*.py') if path.stem == name)
    return next(files, None)


def expand(names: list[str]) -> list[str]:
    """A folder of ablations, such as `ablations/alpha`, stands for each config in it."""
    rows = []
    for name in names:
        short = name.removeprefix('configs/').removesuffix('.py').rstrip('/')
        folder = shipped_configs() / short
        if not _is_ablation(short):
            rows.append(name)
        elif folder.is_dir():
            rows += [f'{short}/{path.stem}' for path in sorted(folder.glob('*.py'))]
        else:
            rows.append(short)
    return list(dict.fromkeys(rows))


def adaptation(row: str, name: str, scenario: dict) -> dict:
    """The run of a recipe or an ablation on a scenario, with any published values."""
    if _is_ablation(row):
        changes = parse_config(find_config(row).read_text(encoding='utf-8'))
        changes.pop('_base_', None)  # its own lines go over this scenario's run, not over C2F's
        return with_options(adaptation('sfdaca', name, scenario), changes)
    recipe = load_recipe(row)
    leaf = shipped(row, name) if _shipped_recipe(row) else None
    if row == 'sfdaca':
        leaf = leaf or shipped('mini', name)
    return load_config(leaf) if leaf else join(scenario, recipe)


def is_approximate(row: str) -> bool:
    return not _is_ablation(row) and bool(
        load_config(_shipped_recipe(row) or row).get('approximate')
    )


def plain(scenario: dict) -> dict:
    """The scenario with its bare detector as the model."""
    run = join(scenario, dict(model={}))
    return dict(run, model=run['model']['detector'])


def fine_tuning(name: str, scenario: dict) -> dict:
    """The source detector, trained on the labels of the target's training images."""
    run = plain(scenario)
    images = run['train_dataloader']['dataset'].get('images')
    if not isinstance(images, str) or 'source_dataset' not in run:
        raise InputError(
            f'the oracle of {name} needs a source_dataset, and target images that are named '
            'like their COCO file'
        )
    dataset = dict(run['source_dataset'], ann_file=f'{images.removesuffix(".json")}.json')
    return dict(run, train_dataloader=dict(run['train_dataloader'], dataset=dataset))


def _is_ablation(row: str) -> bool:
    return row.split('/')[0] == 'ablations' and not Path(row).is_file()


def _shipped_recipe(row: str) -> Path | None:
    return shipped(row, 'recipe') if Path(row).name == row else None
