import json
from pathlib import Path

import pytest

from mmsfdaca.apis.convert import convert


class Result:
    """A conversion's summary and files."""

    def __init__(self, summary):
        self.notes = '\n'.join(summary['notes'])
        self.counts = summary['splits']
        self.files = {split: Path(counts['file']) for split, counts in self.counts.items()}
        self.coco = {split: json.loads(path.read_text()) for split, path in self.files.items()}

    def boxes(self, split):
        """For each image's stem, its sorted (class, bbox); crowds are marked with a star."""
        coco = self.coco[split]
        names = {category['id']: category['name'] for category in coco['categories']}
        return {
            Path(image['file_name']).stem: sorted(
                (names[box['category_id']] + '*' * box['iscrowd'], box['bbox'])
                for box in coco['annotations']
                if box['image_id'] == image['id']
            )
            for image in coco['images']
        }

    def patients(self, split):
        return {image['patient_id'] for image in self.coco[split]['images']}


@pytest.fixture
def raw(tmp_path):
    return tmp_path / 'down loads [1]'


@pytest.fixture
def run(tmp_path):
    def run(dataset, raw_dir, **options):
        return Result(convert(dataset, raw_dir, tmp_path / 'out', workers=1, **options))

    return run
