import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from miniatures import save

from mmsfdaca.datasets.video import extract_frames, find_videos
from mmsfdaca.errors import InputError


def film(path, positions, fps=10):
    """A small bright object at each position in turn, under sensor noise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*('mp4v' if path.suffix == '.mp4' else 'MJPG'))
    writer = cv2.VideoWriter(str(path), codec, fps, (256, 144))
    rng = np.random.default_rng(0)
    for x in positions:
        frame = rng.integers(95, 106, (144, 256, 3), dtype=np.uint8)
        frame[60:76, x : x + 8] = 230
        writer.write(frame)
    writer.release()
    return path


def position(frame):
    return int(np.argmax(cv2.imread(str(frame))[68, :, 1] > 170))


def test_frames_are_taken_at_the_asked_rate(tmp_path):
    video = film(tmp_path / 'поездка 1.mp4', range(0, 120, 4))
    frames = extract_frames(video, tmp_path / 'out', fps=2)
    assert [position(frame) for frame in frames] == [0, 20, 40, 60, 80, 100]
    assert len(extract_frames(video, tmp_path / 'every', fps=1000)) == 30


def record(path, times, codec='libvpx', rotation=0):
    """Frame `n` has the object at `2 * n` and is shown at `times[n]`, under a false frame rate."""
    with av.open(str(path), 'w') as file:
        stream = file.add_stream(codec, rate=1000, width=256, height=144)
        stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            pixels = np.full((144, 256, 3), 100, np.uint8)
            pixels[60:76, 2 * number : 2 * number + 8] = 230
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def test_frames_are_taken_by_their_timestamps(tmp_path):
    steady = record(tmp_path / os.fsdecode(b'caf\xe9.webm'), np.arange(100) / 5)
    assert len(extract_frames(steady, tmp_path / 'steady')) == 40
    uneven = record(tmp_path / 'b.webm', [*np.arange(10) / 10, *(5 + np.arange(10) / 20)])
    frames = extract_frames(uneven, tmp_path / 'uneven')
    assert [position(frame) for frame in frames] == [0, 10, 20]


@pytest.mark.parametrize('rotation', [90, 180, -90])
def test_a_phones_video_is_turned_as_opencv_turns_it(tmp_path, rotation):
    video = record(tmp_path / 'a.mp4', [0, 0.1], 'mpeg4', rotation)
    (frame,) = extract_frames(video, tmp_path / 'out')
    expected = cv2.VideoCapture(str(video)).read()[1]
    assert expected.shape[0] == (144 if rotation == 180 else 256)
    np.testing.assert_allclose(cv2.imread(str(frame)), expected, atol=30)


def test_a_wait_at_a_red_light_gives_one_frame(tmp_path):
    video = film(tmp_path / 'a.avi', [0, 20, *[40] * 50, 60, 80])
    frames = extract_frames(video, tmp_path / 'out', fps=10)
    assert [position(frame) for frame in frames] == [0, 20, 40, 60, 80]


@pytest.mark.parametrize('limit', [3, 5, 14, 40])
def test_the_limit_is_spread_over_all_the_videos(tmp_path, limit):
    film(tmp_path / 'in/a/clip.avi', range(0, 120, 4))
    film(tmp_path / 'in/b/clip.avi', range(120, 240, 4))
    frames = extract_frames(tmp_path / 'in', tmp_path / 'out', fps=10, max_frames=limit)
    even = np.linspace(0, 236, limit)
    np.testing.assert_allclose([position(frame) for frame in frames], even, atol=even[1])
    assert sorted(path for path in (tmp_path / 'out').rglob('*') if path.is_file()) == frames


def test_only_videos_are_found(tmp_path):
    for name in ('b/X.MOV', 'a.mp4', '._a.mp4', 'c.jpg'):
        save(tmp_path / name, '')
    assert find_videos(tmp_path) == [tmp_path / 'a.mp4', tmp_path / 'b/X.MOV']
    assert find_videos(tmp_path / 'a.mp4') == [tmp_path / 'a.mp4']
    assert find_videos(tmp_path / 'c.jpg') == find_videos(tmp_path / 'absent.mp4') == []


def test_damaged_videos_are_named(tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr('mmsfdaca.datasets.video.print_log', lambda text, *_: messages.append(text))
    with pytest.raises(InputError, match=r'bad\.mp4'):
        extract_frames(save(tmp_path / 'in/bad.mp4', 'no video'), tmp_path / 'out')
    cut = film(tmp_path / 'in/cut.avi', range(0, 160, 4))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    messages.clear()
    assert extract_frames(tmp_path / 'in', tmp_path / 'out')
    assert 'bad.mp4' in messages[0]
    assert 'cut.avi ends after' in messages[1]


def test_earlier_frames_are_replaced_only_on_request(tmp_path):
    video, own = film(tmp_path / 'a.avi', range(0, 100, 10)), save(tmp_path / 'out/own.jpg', '')
    extract_frames(video, tmp_path / 'out', fps=10)
    with pytest.raises(InputError, match='already exists'):
        extract_frames(video, tmp_path / 'out')
    frames = extract_frames(video, tmp_path / 'out', overwrite=True)
    assert sorted((tmp_path / 'out').iterdir()) == [*frames, own]
