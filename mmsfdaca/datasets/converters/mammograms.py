"""What the medical converters share: one class, and splits that never divide a patient."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmsfdaca.datasets.converters import voc
from mmsfdaca.datasets.converters.layout import find_if_there
from mmsfdaca.datasets.converters.plan import Labels, Plan, Sample, Size
from mmsfdaca.errors import InputError

MALIGNANT = 'malignant'


def split_by_patient(
    samples: Sequence[Sample], val_share: float, seed: int
) -> dict[str, list[Sample]]:
    """Move whole patients to `val`, in an order that the seed fixes, until it has its share."""
    if not 0 <= val_share < 1:
        raise InputError(f'--val-share must be at least 0 and below 1, not {val_share}')
    if not val_share:
        return {'train': list(samples)}
    images_of = Counter(sample.patient for sample in samples)
    if len(images_of) < 2:
        raise InputError('all images are of one patient and cannot be split; pass --val-share 0')
    # A hash, unlike a shuffle, gives the same order in every version of Python.
    order = sorted(images_of, key=lambda name: hashlib.sha256(f'{seed} {name}'.encode()).digest())
    held_out, images = set(), 0
    for patient in order[:-1]:
        if images < val_share * len(samples):
            held_out.add(patient)
            images += images_of[patient]
    return {
        'train': [sample for sample in samples if sample.patient not in held_out],
        'val': [sample for sample in samples if sample.patient in held_out],
    }


def keep_patients_apart(plan: Plan) -> Plan:
    """Take a patient who is in several splits out of the earlier: `train` first, then `val`."""
    seen: set[str | Path] = set()
    for split in ('test', 'val', 'train'):
        if samples := plan.splits.get(split):
            kept = [sample for sample in samples if person(sample) not in seen]
            if len(kept) < len(samples):
                plan.notes.append(
                    f'Took {len(samples) - len(kept)} image(s) out of {split}, because they or '
                    'their patients are also in a held-out split'
                )
            seen.update(map(person, samples))
            plan.splits[split] = kept
    if any(sample.patient is None for samples in plan.splits.values() for sample in samples):
        plan.notes.append('Some images name no patient, so a patient may be in two splits')
    return plan


def person(sample: Sample) -> str | Path:
    return sample.patient or sample.image


def patient_in(name: str, pattern: str) -> str | None:
    match = re.search(pattern, name)
    return match[1] if match else None


def read_voc_release(name: str, raw_dir: Path, patient_pattern: str) -> Plan | None:
    """Grounded Teacher's copy of a mammogram set, if that is what `raw_dir` holds."""
    if not find_if_there(raw_dir, 'JPEGImages'):
        return None
    plan = voc.read_dataset(Plan(name, [MALIGNANT], {}), raw_dir, _read_voc_labels)
    if pooled := plan.splits.pop('trainval', None):
        plan.splits = {'train': pooled} | plan.splits
    for samples in plan.splits.values():
        samples[:] = (
            sample._replace(patient=patient_in(sample.image.name, patient_pattern))
            for sample in samples
        )
    return plan


def _read_voc_labels(path: Path, size: Size) -> Labels:
    labels = voc.read_labels(path, size)
    boxes = [box._replace(name=MALIGNANT) if box.name == 'mal' else box for box in labels.boxes]
    return labels._replace(boxes=boxes)
