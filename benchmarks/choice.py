"""How well `auto` chooses: each candidate's label-free score beside its true mAP.

    mmsfdaca adapt detector.py detector.pth images/ --out adapted
    python benchmarks/choice.py detector.py adapted val.json

Prints a line of JSON for each candidate.
"""

import argparse
import json
from pathlib import Path

import mmsfdaca
from mmsfdaca.apis.detector import detect
from mmsfdaca.apis.running import build_runner
from mmsfdaca.config import load_config
from mmsfdaca.detectors import load_detector
from mmsfdaca.methods.auto.choice import ChooseWeightsHook


def candidates(config: Path, out: Path, val: Path, only: list[str] | None = None) -> None:
    run = load_config(out / 'config.py')
    source = load_detector(load_config(config), run['load_from'])
    runner = build_runner(dict(run, work_dir=str(out / 'run'), resume=True, log_level='ERROR'))
    runner.train()  # no step is left, so this only restores the finished run
    [hook] = (hook for hook in runner.hooks if isinstance(hook, ChooseWeightsHook))
    images = source.dataset(val)
    for candidate in hook.choice['candidates']:
        if only and candidate['name'] not in only:
            continue
        hook.become(runner.model, candidate['name'])
        detector = source.with_weights(runner.model.student.state_dict(), out)
        results = [box for image in detect(detector, images) for box in image.results]
        true = mmsfdaca.evaluate(val, results, metric=['ap', 'coco'], model_classes=source.classes)
        line = dict(candidate, run=out.name, chosen=candidate['name'] == hook.choice['winner'])
        print(json.dumps(line | {key: true[key] for key in ('mAP', 'coco_mAP', 'AP')}), flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ('config', 'out', 'val'):
        parser.add_argument(name, type=Path)
    parser.add_argument('--only', nargs='+', metavar='CANDIDATE')
    candidates(**vars(parser.parse_args()))
