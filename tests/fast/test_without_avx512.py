import os
import subprocess
import sys

SCRIPT = """
import mmsfdaca, torch
from mmsfdaca.detectors.mmdet.fast import in_channels_last
from mmsfdaca.detectors.precision import trunk_dtype

assert trunk_dtype('auto', torch.device('cpu')) == torch.float32
torch.manual_seed(0)
for channels in range(1, 10):
    layer = in_channels_last(torch.nn.Conv2d(channels, 16, 1, stride=2))
    images = torch.randn(2, channels, 40, 56).contiguous(memory_format=torch.channels_last)
    layer(images).sum().backward()
    expected = images[..., ::2, ::2].sum(dim=(0, 2, 3)).expand(16, -1)
    torch.testing.assert_close(layer.weight.grad[..., 0, 0], expected, atol=1e-3, rtol=0)
"""


def test_narrow_strided_convolutions_train_in_fp32():
    """In a process of its own, since oneDNN reads the setting once."""
    env = dict(os.environ, ONEDNN_MAX_CPU_ISA='AVX2')
    subprocess.run([sys.executable, '-c', SCRIPT], env=env, check=True, timeout=300)
