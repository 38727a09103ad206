# DETR-R50, from COCO to DAWN's real fog. The detector may lie in a folder of its own.
_base_ = 'yolo2dawn.py'

os = __import__('os')
folder = os.getenv('MMSFDACA_DETR')
detector_config = os.path.abspath(f'{folder}/coco_detr.py') if folder else 'coco_detr.py'
load_from = f'{folder or _base_.data_root}/coco_detr.pth'
del os, folder
