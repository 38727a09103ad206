"""An adaptation's outcome and its warnings in sentences, for the terminal and the page alike."""

from mmsfdaca.errors import some_of

METRICS = {'mAP': 'mAP', 'coco_mAP': 'COCO mAP'}


def verdict(summary: dict) -> list[str]:
    sentences, choice, steps = [], summary['choice'], summary['steps']
    unchanged = summary['unchanged']
    if summary['stopped']:
        sentences.append(f'Stopped early: {summary["stopped"]}.')
        if not (choice or unchanged):
            sentences[0] += f' The result is from step {steps["kept"]} of {steps["planned"]}.'
    if choice:
        reason = choice['reason'][:1].upper() + choice['reason'][1:].removesuffix('.')
        sentences.append(f'Chosen without labels: {choice["winner"]}. {reason}.')
    if unchanged:
        sentences.append("The result is your source detector's weights, unchanged.")
    if val := summary['val']:
        sentences.append(_score(val) if unchanged else _comparison(val))
        compared = [name for name, value in val['AP'].items() if value is not None]
        if len(compared) < len(summary['classes']):
            sentences[-1] += f' This covers only: {some_of(compared, 20)}.'
    elif not unchanged:
        sentences.append('Without labels, whether it helped is unknown; --val would tell.')
    return sentences


def warnings(summary: dict) -> list[str]:
    return [f'Warning: {text}.' for text in summary['warnings']]


def _score(val: dict) -> str:
    return f'It scores {" and ".join(f"{name} {val[key]:.1f}" for key, name in METRICS.items())}.'


def _comparison(val: dict) -> str:
    """A change counts only where its interval leaves out zero."""
    change = val['difference']
    intervals = [change.get('intervals', {}).get(key) for key in METRICS]
    metrics = '; '.join(
        f'{name} {val["against"][key]:.1f} before, {val[key]:.1f} after ({change[key]:+.1f}'
        + (f', 95% interval {interval[0]:+.1f} to {interval[1]:+.1f})' if interval else ')')
        for (key, name), interval in zip(METRICS.items(), intervals)
    )
    if not all(intervals):
        return f'No verdict, for want of an interval: {metrics}.'
    gained, lost = any(low > 0 for low, _ in intervals), any(high < 0 for _, high in intervals)
    outcomes = [['No clear change', 'It did harm'], ['It helped', 'A mixed result']]
    return f'{outcomes[gained][lost]}: {metrics}.'
