"""The default recipe, `auto`. docs/auto.md gives the reasons; the code runs in this order:

held_out     keeps some images out of training
corrections  ways to bring an image nearer to what the detector knows: `tones`, BatchNorm statistics
labeler      ranks them, and labels each image by the `fusion` of several test-time views
artefacts    sinks the boxes of what stays put while the scene changes
training     teaches those labels softly, on an `object_mosaic`; `soft_rois` serves an RoI head
muon         the optimiser, whose `step_size` is measured on the detector
decay        draws the student back towards the source
average      a moving average of the student
choice       scores each candidate's `agreement`, and hands over what the `decision` falls on
"""
