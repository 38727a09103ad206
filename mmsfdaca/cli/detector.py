"""How `adapt` and `predict` name a detector and its images."""

import argparse

from mmsfdaca.cli.shared import ConfigOptions, add_cfg_options, add_device, add_overwrite

USAGE = '%(prog)s DETECTOR [WEIGHTS] IMAGES --out OUT [options]'


def add_detector_and_images(parser: argparse.ArgumentParser) -> None:
    add, parser.usage = parser.add_argument, USAGE
    add(
        'config',
        metavar='DETECTOR',
        help="a Hugging Face id or folder, or Ultralytics' .pt file; or, before its weights, an "
        'MMDetection config, mmdet::NAME or torchvision:NAME',
    )
    # With nargs='?', argparse would refuse an option between two of these.
    weights = add('checkpoint', metavar='WEIGHTS', help='for a detector that does not hold its own')
    images = add(
        'images', metavar='IMAGES', help='a folder of images or videos, one video, or a COCO file'
    )
    weights.required = images.required = False
    add(
        '--detector-options',
        nargs='+',
        action=ConfigOptions,
        metavar='KEY=VALUE',
        help="settings of the detector's own framework, as in imgsz=1280",
    )
    add('--image-root', help="where a COCO file's paths start (default: its own folder)")
    add('--fps', type=float, help='frames to take from each second of video (default: 2)')
    add('--max-frames', type=int, help='the most frames to take in all (default: 5000)')
    add_cfg_options(parser)
    add_device(parser)
    add_overwrite(parser)
