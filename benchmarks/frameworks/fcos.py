"""Train a small FCOS with torchvision alone, adapt it, and compare that with the target's labels.

    python benchmarks/frameworks/fcos.py MINI --out fcos

The source is trained on `pbc`. Each oracle is the source, trained further on a target's labels.
Weights that are already in --out are not trained again.
"""

import argparse
import copy
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.models import resnet18
from torchvision.models.detection import FCOS
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d, box_convert
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms import v2

import mmsfdaca

CLASSES = ['wbc', 'rbc', 'platelet']
BATCH, WIDTH = 4, 64
SOURCE_STEPS, ORACLE_STEPS = 600, 250


def build() -> FCOS:
    """ImageNet's ResNet-18, frozen as torchvision's builders freeze it, under a narrow head."""
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    body.load_state_dict(load_file(hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors')))
    for layer in (body.conv1, body.layer1):
        layer.requires_grad_(False)
    levels = dict(layer2='0', layer3='1', layer4='2')
    backbone = BackboneWithFPN(body, levels, [128, 256, 512], WIDTH, LastLevelP6P7(WIDTH, WIDTH))
    return FCOS(backbone, len(CLASSES) + 1, min_size=256, max_size=352, score_thresh=0.05)


def images_of(labels: Path, *augmentations: v2.Transform) -> CocoDetection:
    steps = [v2.ToImage(), *augmentations, v2.ToDtype(torch.float32, scale=True)]
    coco = CocoDetection(labels.parent, labels, transforms=v2.Compose(steps))
    return wrap_dataset_for_transforms_v2(coco)


def trained(start: FCOS, labels: Path, steps: int, out: Path) -> FCOS:
    model = copy.deepcopy(start).to(memory_format=torch.channels_last)
    if not out.is_file():
        torch.manual_seed(0)
        images = images_of(labels, v2.RandomHorizontalFlip(), v2.RandomVerticalFlip())
        sampler = RandomSampler(images, num_samples=steps * BATCH)
        optimizer = torch.optim.AdamW(model.train().parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-4, steps, pct_start=0.1)
        for batch in DataLoader(images, BATCH, sampler=sampler, collate_fn=list):
            sum(model(*map(list, zip(*batch))).values()).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        torch.save(model.state_dict(), out)
    model.load_state_dict(torch.load(out))
    return model


@torch.inference_mode()
def score(model: FCOS, labels: Path) -> str:
    """mAP / COCO mAP of torchvision's own predictions."""
    images, results = images_of(labels), []
    for image_id, (image, _) in zip(images.ids, images):
        [found] = model.eval()([image])
        columns = box_convert(found['boxes'], 'xyxy', 'xywh'), found['scores'], found['labels']
        results += [
            dict(image_id=image_id, bbox=box, score=confidence, category_id=label)
            for box, confidence, label in zip(*(column.tolist() for column in columns))
            if label
        ]
    scores = mmsfdaca.evaluate(labels, results, metric=['ap', 'coco'])
    return f'{scores["mAP"]:.1f} / {scores["coco_mAP"]:.1f}'


def main(mini: Path, out: Path, shifts: list[str], seed: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    source = trained(build(), mini / 'pbc_train.json', SOURCE_STEPS, out / 'source.pth')
    print(f'On its own domain: {score(source, mini / "pbc_val.json")}\n')
    print('| Shift | Source | `auto` | With labels |\n|---|---|---|---|', flush=True)
    for shift in shifts:
        options = dict(detector_options=dict(classes=CLASSES), seed=seed, overwrite=True)
        adapted = mmsfdaca.adapt_model(source, mini / f'{shift}_train', out=out / shift, **options)
        oracle = trained(source, mini / f'{shift}_train.json', ORACLE_STEPS, out / f'{shift}.pth')
        cells = [score(model, mini / f'{shift}_val.json') for model in (source, adapted, oracle)]
        print(f'| {shift} | {" | ".join(cells)} |', flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('mini', type=Path)
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--shifts', nargs='*', default=['bccd', 'hazy'])
    parser.add_argument('--seed', type=int, default=0)
    main(**vars(parser.parse_args()))
