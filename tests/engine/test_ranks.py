import torch

from mmsfdaca.engine import ranks


def test_statistics_are_averaged_and_counters_left_alone(monkeypatch):
    """The other rank's statistics are 2 higher. CUDA's foreach copy may not convert types."""
    copy = torch._foreach_copy_

    def strict_copy(targets, sources):
        assert {tensor.dtype for tensor in (*targets, *sources)} == {torch.float32}
        copy(targets, sources)

    monkeypatch.setattr(torch, '_foreach_copy_', strict_copy)
    monkeypatch.setattr(ranks, 'get_world_size', lambda: 2)
    monkeypatch.setattr(ranks, 'all_reduce', lambda flat: flat.add_(flat + 2))
    layer = torch.nn.BatchNorm2d(2)
    layer.num_batches_tracked += 7
    ranks.share_batch_norm_statistics(layer)
    assert [buffer.tolist() for buffer in layer.buffers()] == [[1, 1], [2, 2], 7]
