# SED with mosaics (SFOD-Mosaic). Approximate: the details of its search rest on recall.
approximate = True

model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='SelfEntropyDescent'),
    terms=dict(mosaic=dict(type='MosaicTraining')),
)
