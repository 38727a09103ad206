"""One module per dataset, whose `plan(raw_dir, **options)` lists its images and their labels."""

DATASETS = (
    'cityscapes',
    'foggy-cityscapes',
    'kitti',
    'sim10k',
    'bdd100k',
    'inbreast',
    'ddsm',
    'rsna-bsd1k',
    'voc',
    'yolo',
    'dicom',
)
