"""LODS's losses: the student on a restyled image must match the teacher's graphs."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor
from torchvision.transforms.v2 import RandomCrop

from mmsfdaca.detectors import Ability, Detector, RoIs, View
from mmsfdaca.methods.lods.style_net import StyleNet
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages, Term
from mmsfdaca.models.terms.context import agree_across_ranks, mean_image
from mmsfdaca.models.terms.feature_maps import last_map
from mmsfdaca.models.terms.proposals import mean_cross_entropy, paired_rois, require_roi_head

TINY = 1e-7


def cosines(nodes: Tensor) -> Tensor:
    unit = F.normalize(nodes, dim=1)
    return unit @ unit.T


def graph_loss(student: Tensor, teacher: Tensor, links: Tensor | None = None) -> Tensor:
    """Sum over i, j, k, l of d(student[i, k], teacher[j, l]) P[i, j] P[k, l].

    d(a, b) = a log(a / b) - a + b, and the coupling P is I + links / 2, scaled to sum to 1.
    """
    own, log_teacher = student * ((student + TINY).log() - 1), (teacher + TINY).log()
    if links is None:
        return (own + teacher - student * log_teacher).mean()
    coupling = torch.eye(len(links), device=links.device) + links / 2
    coupling = coupling / coupling.sum()
    rows, columns = coupling.sum(dim=1), coupling.sum(dim=0)
    cross = (student * (coupling @ log_teacher @ coupling.T)).sum()
    return rows @ own @ rows + columns @ teacher @ columns - cross


def instance_loss(learnt: RoIs, taught: RoIs, score_thr: float) -> Tensor:
    """The graph loss over proposals; those confident in one foreground class are linked."""
    scores, classes = taught.logits.softmax(dim=1).max(dim=1)
    confident = (scores >= score_thr) & (classes < taught.logits.shape[1] - 1)
    linked = (classes[:, None] == classes) & confident[:, None] & confident
    # A node is the outer product of classes and features, and the cosine of two of those factors.
    graphs = [cosines(r.logits.softmax(dim=1)) * cosines(r.features) for r in (learnt, taught)]
    return graph_loss(graphs[0], graphs[1], cosines(taught.logits).relu() * linked)


def image_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The graph loss over the positions of each image's feature map."""
    nodes = [maps.relu().flatten(2).mT for maps in (student, teacher)]  # an FPN's maps are signed
    return torch.stack([graph_loss(cosines(a), cosines(b)) for a, b in zip(*nodes)]).mean()


def label_loss(learnt: Tensor, taught: Tensor, score_thr: float) -> Tensor:
    """Cross-entropy on the proposals that the teacher is sure of, background included."""
    scores, classes = taught.softmax(dim=1).max(dim=1)
    return mean_cross_entropy(learnt[scores >= score_thr], classes[scores >= score_thr])


@MODELS.register_module()
@dataclass(eq=False)
class OverlookStyle(Term):
    """The student sees an image with more of the target's style, and must match the teacher."""

    strength: float = 0.4  # how much of the style is added, from 0 to 1
    score_thr: float = 0.8  # the teacher is sure of a proposal from this class probability up
    graph_weight: float = 0.1  # of each of the two graph losses
    style_steps: int | None = None  # of the style net's training; by default, the detector's
    style_batch: int = 2  # the crops in each of those steps
    style_crop: int = 128  # their side, in pixels
    style_lr: float = 1e-3  # Adam's rate for the style net

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'LODS')
        detector.require(Ability.ENCODER, 'LODS')
        self.style_net = StyleNet(detector)

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        net = self.style_net
        net.start_from(model.teacher, mean_image(images, model.context.affordable_images))
        crop = RandomCrop(self.style_crop, pad_if_needed=True, padding_mode='edge')
        turns = [
            (part, loss, torch.optim.Adam(part.parameters(), self.style_lr))
            for part, loss in ((net.decoder, net.decoder_loss), (net.mixers, net.mixer_loss))
        ]
        for _ in range(self.style_steps or model.context.steps):
            drawn = model.context.draw(self.style_batch).images
            crops = torch.stack([crop(image) for image in drawn]).float()
            for part, loss, optimiser in turns:
                part.requires_grad_(True)
                loss(crops).backward()
                optimiser.step()
                optimiser.zero_grad()
                part.requires_grad_(False)
        agree_across_ranks(*net.state_dict().values())

    def forward(self, step: Step) -> dict[str, Tensor]:
        images = [self.style_net(image[None].float(), self.strength) for image in step.view.images]
        view = View([image[0].round().byte() for image in images], step.view.metas)
        teacher, student = step.run('teacher'), step.run('student', view)
        taught, learnt = paired_rois(teacher, student, teacher.proposals())
        with torch.autocast(learnt.logits.device.type, enabled=False):  # half cannot hold TINY
            instance = instance_loss(learnt, taught, self.score_thr)
            image = image_loss(last_map(student), last_map(teacher))
        return {
            'loss_label': label_loss(learnt.logits, taught.logits, self.score_thr),
            'loss_instance': self.graph_weight * instance,
            'loss_image': self.graph_weight * image,
        }
