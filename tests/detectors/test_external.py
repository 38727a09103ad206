"""The detectors of other frameworks, against those frameworks' own results."""

import copy
import json
import os
import sys

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from other_frameworks import (
    tiny_torchvision,
    tiny_transformer,
    tiny_yolo,
    write_transformer,
    write_yolo,
)
from PIL import ExifTags, Image, ImageOps
from torchvision.models import detection
from torchvision.ops import FrozenBatchNorm2d, box_convert
from torchvision.transforms.functional import to_tensor
from toys import CLASSES, write_images

import mmsfdaca
from mmsfdaca.apis.detector import detect
from mmsfdaca.config.derive import optimiser_for
from mmsfdaca.detectors import View, external, holds_its_weights, open_detector
from mmsfdaca.detectors.in_memory import as_saved
from mmsfdaca.detectors.torchvision import TorchvisionDetector, _built
from mmsfdaca.detectors.transformers import FAMILIES, PLAIN_DETRS, TransformersDetector
from mmsfdaca.detectors.ultralytics import UltralyticsDetector, library
from mmsfdaca.errors import InputError

BOXES, LABELS = torch.tensor([[4.0, 6, 40, 40], [40, 10, 70, 44]]), torch.tensor([0, 1])
OBJECTS = InstanceData(bboxes=BOXES, labels=LABELS, ignored=torch.zeros(2).bool())


@pytest.fixture(scope='module')
def photos(tmp_path_factory):
    """A wide, a tall, a grey and an EXIF-rotated image, none at the detectors' size."""
    folder = tmp_path_factory.mktemp('photos')
    scene = Image.open(write_images(folder, 1).parent / 'images/0.png')
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    (folder := folder / 'photos').mkdir()
    scene.resize((230, 101)).save(folder / 'wide.png')
    scene.resize((53, 80)).save(folder / 'tall.png')
    scene.resize((150, 110)).convert('L').save(folder / 'grey.png')
    scene.resize((170, 120)).save(folder / 'turned.jpg', exif=exif)
    return folder


def upright(path):
    return ImageOps.exif_transpose(Image.open(path)).convert('RGB')


def assert_alike(ours, photos, theirs):
    """Each of their five best boxes is one of ours, within a pixel and 0.01."""
    for path in photos.iterdir():
        found = [box for box in ours if box['file_name'] == path.name]
        corners = box_convert(torch.tensor([box['bbox'] for box in found]), 'xywh', 'xyxy')
        boxes, scores, names = theirs(path)
        assert len(scores)
        for at in scores.argsort(descending=True)[:5]:
            near = (corners - boxes[at]).abs().amax(dim=1) <= 1
            assert any(
                close
                and box['category_name'] == names[at]
                and abs(box['score'] - scores[at]) < 0.01
                for box, close in zip(found, near)
            ), path.name


def one_image(height=64, width=96):
    torch.manual_seed(0)
    return torch.randint(256, (3, height, width), dtype=torch.uint8)


def our_loss(detector, rgb):
    torch.manual_seed(0)
    return detector.run(View([rgb.flip(0)], [{}]), learns=True).loss([OBJECTS])['loss']


def loss_of_the_first_decoder_layer(model, inputs):
    """That of the same model, cut short after it."""
    short = copy.deepcopy(model)
    del short.model.decoder.layers[1:]
    torch.manual_seed(0)
    return short(**inputs).loss


@pytest.mark.parametrize('family', FAMILIES)
def test_transformers_predictions_and_loss_are_its_own(family, photos, tmp_path):
    model, processor = tiny_transformer(family)

    @torch.no_grad()
    def theirs(path):
        image = upright(path)
        outputs = model(**processor(image, return_tensors='pt'))
        [found] = processor.post_process_object_detection(outputs, 0.002, [image.size[::-1]])
        return found['boxes'], found['scores'], [CLASSES[label] for label in found['labels']]

    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    assert_alike(mmsfdaca.predict(tmp_path, photos), photos, theirs)

    rgb, boxes = one_image(96, 96), box_convert(BOXES, 'xyxy', 'xywh').tolist()
    objects = [dict(bbox=box, category_id=at, area=1) for at, box in enumerate(boxes)]
    labelled = dict(image_id=0, annotations=objects)
    inputs = processor(rgb, annotations=labelled, do_resize=False, return_tensors='pt')
    detector = TransformersDetector(model.train(), processor)
    ours = our_loss(detector, rgb)
    torch.manual_seed(0)
    expected = model(**inputs).loss
    if family in PLAIN_DETRS:
        assert not model.config.auxiliary_loss
        expected += loss_of_the_first_decoder_layer(model, inputs)
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=0)
    [found] = detector.run(View([one_image(70, 130)], [{}])).predict()
    assert len(found)


def test_a_processor_that_pads_gives_boxes_as_shares_of_the_padded_image():
    model, processor = tiny_transformer()
    processor.pad_size, rgb = dict(height=96, width=96), one_image()
    outputs = model(**processor(rgb, return_tensors='pt'))
    centres = outputs.pred_boxes[0, :, :2] * 96
    [found] = TransformersDetector(model, processor).run(View([rgb.flip(0)], [{}])).predict()
    ours = found.bboxes.view(-1, 2, 2).mean(1)
    torch.testing.assert_close(ours, centres[centres[:, 1] <= 64], rtol=0, atol=0.01)


def test_placeholder_labels_are_no_classes(tmp_path):
    names = {0: 'N/A', 1: 'car', 2: 'N/A', 3: 'person'}
    detector = TransformersDetector(*tiny_transformer('rt_detr', names))
    assert detector.classes == CLASSES
    run = detector.run(View([one_image()], [{}]))
    assert run._target(OBJECTS)[1].tolist() == [1, 3]
    found = run._instances(torch.zeros(4, 4), torch.arange(4.0), torch.tensor([3, 2, 1, 0]))
    assert (found.labels.tolist(), found.scores.tolist()) == ([1, 0], [0, 2])


@pytest.mark.parametrize(
    'version, options',
    [
        ('yolov5', {}),
        ('yolov8', dict(imgsz=128, iou=0.5)),
        ('yolo26', {}),
        ('yolo26', dict(nms=False)),
    ],
)
def test_ultralytics_predictions_are_its_own(version, options, photos, tmp_path):
    path = write_yolo(tmp_path / 'best.pt', version)
    model = library().YOLO(path)

    def theirs(photo):
        found = model.predict(photo, conf=0.002, verbose=False, **options)[0].boxes
        return found.xyxy, found.conf, [CLASSES[int(label)] for label in found.cls]

    assert_alike(mmsfdaca.predict(path, photos, detector_options=options), photos, theirs)


@pytest.mark.parametrize('version', ['yolov8', 'yolo26'])
def test_ultralytics_loss_is_its_own(version):
    network, rgb = tiny_yolo(version).train(), one_image(50, 96)
    ours = our_loss(UltralyticsDetector(network, dict(box=3.0)), rgb)
    network.args = library('cfg').get_cfg(overrides=dict(box=3.0))
    padded = library('data.augment').LetterBox((64, 96))(image=rgb.permute(1, 2, 0).numpy())
    boxes = torch.tensor([[22.0, 30, 36, 34], [55, 34, 30, 34]]) / torch.tensor([96, 64] * 2)
    batch = dict(img=to_tensor(padded)[None], batch_idx=torch.zeros(2), cls=LABELS, bboxes=boxes)
    torch.testing.assert_close(ours, network.loss(batch)[0].sum())


def test_the_file_of_an_unfinished_ultralytics_training_opens(tmp_path):
    """It has the moving average, its arguments as an object and, if it is old, its loss."""
    network = tiny_yolo()
    network.args = library('cfg').get_cfg(overrides=dict(imgsz=96))
    network.criterion = network.init_criterion()
    checkpoint = dict(model=None, ema=network, train_args=vars(network.args), epoch=3)
    torch.save(checkpoint, path := tmp_path / 'last.pt')
    saved, _ = open_detector(path)
    torch.testing.assert_close(saved.weights, network.state_dict(), rtol=0, atol=0)

    exported = saved.export(tmp_path)['checkpoint']
    needed = torch.serialization.get_unsafe_globals_in_checkpoint(exported)
    assert {name.split('.')[0] for name in needed} == {'torch', 'ultralytics'}
    # Ultralytics fuses layers with `view`, which fails on weights in channels-last memory.
    assert all(weight.is_contiguous() for weight in library().YOLO(exported).parameters())


def test_a_fused_ultralytics_file_opens(photos, tmp_path):
    plain, fused = write_yolo(tmp_path / 'best.pt'), tmp_path / 'fused.pt'
    torch.save(dict(model=tiny_yolo().half().float().fuse(False), train_args=dict(imgsz=96)), fused)
    first, second = (mmsfdaca.predict(path, photos / 'wide.png')[0] for path in (plain, fused))
    assert first['bbox'] == pytest.approx(second['bbox'], abs=0.1)


@pytest.mark.parametrize('family', ['fasterrcnn', 'retinanet', 'fcos', 'ssd'])
def test_torchvision_predictions_and_loss_are_its_own(family, photos, tmp_path):
    network, names = tiny_torchvision(family), ['0', '1', '2']

    @torch.no_grad()
    def theirs(path):
        [found] = network([to_tensor(upright(path))])
        return found['boxes'], found['scores'], [names[label] for label in found['labels']]

    with as_saved(network, None, {}, tmp_path / 'weights.pth') as saved:
        ours = [box for found in detect(saved, saved.dataset(photos)) for box in found.results]
    assert_alike(ours, photos, theirs)

    rgb = one_image(96 if family == 'ssd' else 64)
    ours = our_loss(TorchvisionDetector(network.train(), CLASSES), rgb)
    torch.manual_seed(0)
    losses = network([rgb / 255], [dict(boxes=BOXES, labels=LABELS + 1)])
    torch.testing.assert_close(ours, sum(losses.values()))


@pytest.mark.parametrize('size', [(48, 64), (144, 192)])
def test_ssds_anchors_keep_their_size_in_a_view_of_any_size(size):
    network, seen = tiny_torchvision('ssd'), []
    network.anchor_generator.register_forward_hook(lambda *call: seen.append(call[2][0][0]))
    TorchvisionDetector(network).run(View([one_image(*size)], [{}])).predict()
    torch.testing.assert_close(seen[0], 4 + 0.2 * 96 * torch.tensor([-0.5, -0.5, 0.5, 0.5]))


@pytest.mark.parametrize(
    'builder, pretrained',
    [
        ('fasterrcnn_mobilenet_v3_large_320_fpn', True),
        ('ssdlite320_mobilenet_v3_large', True),
        ('ssdlite320_mobilenet_v3_large', False),
    ],
)
def test_a_state_dict_tells_how_its_torchvision_model_was_built(builder, pretrained, tmp_path):
    network = _built(getattr(detection, builder), pretrained, dict(num_classes=3))
    frozen = any(isinstance(layer, FrozenBatchNorm2d) for layer in network.modules())
    assert frozen == builder.startswith('faster')
    torch.save(dict(model=network.state_dict()), path := tmp_path / 'weights.pth')
    saved, _ = open_detector(f'torchvision:{builder}', path, dict(classes=CLASSES))
    assert saved.classes == CLASSES
    exported = torch.load(saved.export(tmp_path)['checkpoint'])
    torch.testing.assert_close(exported, network.state_dict(), rtol=0, atol=0)


def test_a_dead_channel_stays_finite_in_a_network_with_no_epsilon():
    network = tiny_torchvision('fasterrcnn')
    for weight in network.backbone[0].parameters():
        weight.data[0] = 0
    TorchvisionDetector(network).estimate_norm_statistics([View([one_image()], [{}])])
    assert network.backbone(one_image()[None] / 255).isfinite().all()


class Flattens(torch.nn.Module):
    def forward(self, maps):
        return maps.view(len(maps), -1).view_as(maps)


def test_a_network_with_a_layer_of_the_users_keeps_its_memory_layout():
    network = tiny_torchvision()
    network.backbone.append(Flattens())
    assert len(TorchvisionDetector(network).run(View([one_image()], [{}])).predict()[0])


@pytest.mark.parametrize('family', ['detr', 'deformable_detr', 'rt_detr'])
def test_a_transformers_backbone_learns_at_a_tenth_of_the_rate(family):
    detector = TransformersDetector(*tiny_transformer(family))
    wrapper = build_optim_wrapper(detector, optimiser_for(detector.optim_wrapper))
    rates = {w: group['lr'] for group in wrapper.param_groups for w in group['params']}
    backbone = {weight for weight in detector.backbone_parameters() if weight.requires_grad}
    assert {round(rates[weight], 9) for weight in backbone} == {1e-6}
    assert max(rates.values()) == 1e-5


@pytest.mark.parametrize('arrives_trainable', [False, True])
def test_detrs_backbone_trains_from_its_second_stage(arrives_trainable):
    network, processor = tiny_transformer()
    network.model.backbone.requires_grad_(arrives_trainable)
    weights = dict(TransformersDetector(network, processor).backbone.named_parameters())
    frozen = {name for name, weight in weights.items() if not weight.requires_grad}
    assert frozen == {name for name in weights if 'embedder' in name or 'stages.0' in name}
    assert 0 < len(frozen) < len(weights)


def test_stock_mmdetection_configs_go_by_name(tmp_path):
    torch.save(dict(weight=torch.zeros(1)), path := tmp_path / 'weights.pth')
    for name in (
        'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
        'fcos_r50-caffe_fpn_gn-head_1x_coco',
    ):
        saved, _ = open_detector(f'mmdet::{name}', path)
        assert saved.config['model']['type'] == 'FCOS' and len(saved.classes) == 80
    with pytest.raises(InputError, match='did you mean mmdet::yolox_s_8xb8-300e_coco'):
        open_detector('mmdet::yolox_s_8xb8-30e_coco', path)


def test_names_of_whole_detectors_are_told_from_configs(tmp_path):
    assert all(map(holds_its_weights, ['facebook/detr-resnet-50', 'runs/best.pt', tmp_path]))
    configs = ['source/demo', 'a/b.py', 'torchvision:ssd300_vgg16', 'mmdet::yolox/yolox_s']
    assert not any(map(holds_its_weights, configs))
    assert not holds_its_weights('source/misspelt', 'weights.pth')


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_an_ultralytics_file_runs_no_function_and_no_constructor(tmp_path):
    mark, path = tmp_path / 'ran', tmp_path / 'best.pt'
    torch.save(dict(model=Calls(os.mkdir, (str(mark),))), path)
    with pytest.raises(InputError, match=r'refused|safely'):
        open_detector(path)
    # This constructor would pass the activation to `eval`.
    layout = dict(tiny_yolo().yaml, activation=f'__import__("os").mkdir({str(mark)!r})')
    torch.save(dict(model=Calls(library('nn.tasks').DetectionModel, (layout,))), path)
    with pytest.raises(InputError, match='holds no Ultralytics model'):
        open_detector(path)
    assert not mark.exists()


def test_a_transformers_folder_runs_no_code(tmp_path):
    config = json.loads((write_transformer(tmp_path) / 'config.json').read_text())
    (tmp_path / 'own.py').write_text(f'open({str(tmp_path / "ran")!r}, "w")')
    auto_map = dict(AutoConfig='own.Config', AutoModelForObjectDetection='own.Model')
    config |= dict(auto_map=auto_map, attn_implementation='unknown', _attn_implementation='unknown')
    (tmp_path / 'config.json').write_text(json.dumps(config))
    assert open_detector(tmp_path)[0].classes == CLASSES
    (tmp_path / 'config.json').write_text(json.dumps(config | dict(model_type='own')))
    with pytest.raises(InputError, match='custom code'):
        open_detector(tmp_path)
    assert not (tmp_path / 'ran').exists()


def test_what_cannot_be_adapted_is_refused_by_name(tmp_path):
    def refused(message, *arguments):
        with pytest.raises(InputError, match=message):
            open_detector(*arguments)

    refused('no config.json', tmp_path)
    model, processor = tiny_transformer()
    model.model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    refused('no weights that fit bbox_predictor', tmp_path)
    refused("no option 'sise'", write_transformer(tmp_path), None, dict(sise=1))
    refused('is no file or folder, and the Hugging Face hub', 'nobody/nothing')
    refused("no option 'size'", write_yolo(path := tmp_path / 'best.pt'), None, dict(size=1))
    network = tiny_yolo()
    network.__class__ = library('nn.tasks').SegmentationModel
    torch.save(dict(model=network), path)
    refused('this is a SegmentationModel', path)
    torch.save(network.state_dict(), path)
    refused('holds no Ultralytics model', path)
    refused('use one of fasterrcnn', 'torchvision:maskrcnn_resnet50_fpn', path)
    refused("no option 'size_min'", 'torchvision:fcos_resnet50_fpn', path, dict(size_min=1))
    refused('does not fit the model', 'torchvision:ssdlite320_mobilenet_v3_large', path)


@pytest.mark.parametrize(
    'name, extra', [('some/model', 'transformers'), ('best.pt', 'ultralytics')]
)
def test_a_missing_framework_gives_the_install_command(monkeypatch, name, extra):
    monkeypatch.setattr(external, 'find_spec', lambda _: None)
    monkeypatch.delitem(sys.modules, 'ultralytics', raising=False)
    with pytest.raises(InputError, match=rf"^this .*: pip install 'mmsfdaca\[{extra}\]'$"):
        open_detector(name)
