"""What several looks at one image say together."""

from dataclasses import dataclass

import torch
from mmengine.structures import InstanceData

from mmsfdaca.models.consensus.fusion import fuse
from mmsfdaca.models.consensus.looks import Look
from mmsfdaca.transforms.geometry import has_area

# Each look's best proposals, and a thinning of the rest so that background is taught too.
BEST_PROPOSALS, THINNING, LAST_PROPOSAL = 40, 8, 200


@dataclass
class Opinion:
    """Fused `detections` and, for a detector with an RoI head, `proposals`.

    Proposals have `bboxes`, the looks' mean `probabilities`, and `corrected` boxes.
    """

    detections: InstanceData
    proposals: InstanceData | None

    @classmethod
    def of(cls, looks: list[Look], with_proposals: bool) -> 'Opinion':
        detections = fuse([look.detections for look in looks])
        return cls(detections, _judged_proposals(looks) if with_proposals else None)


def _judged_proposals(looks: list[Look]) -> InstanceData:
    boxes = torch.cat(
        [
            part
            for ranked in (look.proposals() for look in looks)
            for part in (ranked[:BEST_PROPOSALS], ranked[BEST_PROPOSALS:LAST_PROPOSAL:THINNING])
        ]
    )
    boxes = boxes[has_area(boxes.numpy())]
    probabilities, corrected = map(torch.stack, zip(*(look.judge(boxes) for look in looks)))
    foreground = 1 - probabilities[..., -1:] + 1e-6
    return InstanceData(
        bboxes=boxes,
        probabilities=probabilities.mean(dim=0),
        corrected=(corrected * foreground).sum(dim=0) / foreground.sum(dim=0),
    )
