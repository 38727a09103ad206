"""An adaptation's outcome in a sentence or two, for the terminal and the page."""


def verdict(summary: dict) -> list[str]:
    sentences = []
    if summary['stopped']:
        steps = summary['steps']
        sentences.append(
            f'Stopped early: {summary["stopped"]}. The result is the last healthy weights, '
            f'from step {steps["kept"]} of {steps["planned"]}.'
        )
    if not (val := summary['val']):
        return [*sentences, 'Without labels, whether it helped is unknown; --val would tell.']
    low, high = val['difference']['intervals']['mAP']
    outcome = 'It helped' if low > 0 else 'It did harm' if high < 0 else 'No clear change'
    sentences.append(
        f'{outcome}: mAP {val["against"]["mAP"]:.1f} before, {val["mAP"]:.1f} after '
        f'({val["difference"]["mAP"]:+.1f}; 95% interval {low:+.1f} to {high:+.1f}).'
    )
    return sentences
