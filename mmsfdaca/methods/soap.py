"""SOAP (Xiong et al., 2021): consistency under a push towards the target's mean image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.detectors import Detector, View
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages, Term
from mmsfdaca.models.terms.adversarial import discriminator
from mmsfdaca.models.terms.context import MEAN_IMAGE_SIZE, mean_image
from mmsfdaca.models.terms.feature_maps import last_map
from mmsfdaca.models.terms.proposals import mean_cross_entropy, paired_rois, require_roi_head

REVERSAL = 0.1


def perturbed(image: Tensor, domain: Tensor, keep: float) -> Tensor:
    """keep * image + (1 - keep) * domain, at the image's size."""
    return TF.resize(domain, list(image.shape[1:])).lerp(image.float(), keep).round().byte()


def image_loss(teacher: Tensor, student: Tensor) -> Tensor:
    """Binary cross-entropy of two maps of logits: the teacher's is 1 and the student's 0."""
    return F.softplus(-teacher).mean() + F.softplus(student).mean()


def instance_loss(teacher: Tensor, student: Tensor) -> Tensor:
    """The same for two logits a proposal."""
    ones = teacher.new_ones(len(teacher), dtype=torch.long)
    return mean_cross_entropy(teacher, ones) + mean_cross_entropy(student, 1 - ones)


@MODELS.register_module()
@dataclass(eq=False)
class PerturbationConsistency(Term):
    """The student sees a perturbed image, and must match the teacher at three levels."""

    keep: float = 0.8  # the image's own share in the perturbed image
    category_weight: float = 0.1  # of the cross-entropy with the teacher's class distribution
    image_weight: float = 0.1  # of the adversarial loss on the last feature map
    instance_weight: float = 0.1  # of the adversarial loss on RoI features

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'SOAP')
        self.domain = nn.Buffer(torch.zeros(3, *MEAN_IMAGE_SIZE))
        self.image_critic = discriminator(
            nn.Conv2d(detector.box_head().channels, 64, 3, padding=1),
            nn.InstanceNorm2d(64),
            nn.LeakyReLU(0.2),
            nn.Conv2d(64, 1, 3, padding=1),
            strength=REVERSAL,
        )
        width = detector.box_head().width
        self.instance_critic = discriminator(nn.Linear(width, 2), strength=REVERSAL)

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        self.domain.copy_(mean_image(images, model.context.affordable_images))

    def forward(self, step: Step) -> dict[str, Tensor]:
        images = [perturbed(image, self.domain, self.keep) for image in step.view.images]
        teacher, student = step.run('teacher'), step.run('student', View(images, step.view.metas))
        taught, learnt = paired_rois(teacher, student, teacher.proposals())
        category = mean_cross_entropy(learnt.logits, taught.logits.softmax(dim=1))
        image = image_loss(*(self.image_critic(last_map(net)) for net in (teacher, student)))
        instance = instance_loss(*(self.instance_critic(r.features) for r in (taught, learnt)))
        return {
            'loss_category': self.category_weight * category,
            'loss_image': self.image_weight * image,
            'loss_instance': self.instance_weight * instance,
        }
