"""Conversion of decoded video frames to the sRGB images that a player displays."""

from functools import cache

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

LARGE_FRAME_PIXELS = 500_000
_HDR_TRANSFERS = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_TONE_MAP_KNEE = 0.75  # Linear light below this fraction of the reference white is unchanged.
_BT2020_TO_BT709 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_TO_BT709: dict[int, list[list[float]]] = {
    ColorPrimaries.BT709: np.eye(3).tolist(),
    ColorPrimaries.SMPTE432: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}


class VideoFrameConverter:
    """Converts the frames of one stream to upright uint8 sRGB images with the size of `first_frame`.

    A side that exceeds `max_side` is downscaled to it, which saves converting every pixel.
    """

    def __init__(self, first_frame: VideoFrame, max_side: int) -> None:
        self._reformatter = VideoReformatter()
        self._size = min(first_frame.width, max_side), min(first_frame.height, max_side)
        # Averaging all pixels of a large frame takes half as long as decoding it, so large frames are sampled.
        is_large = first_frame.width * first_frame.height >= LARGE_FRAME_PIXELS
        self._interpolation = "FAST_BILINEAR" if is_large else "AREA"
        # The display matrix maps the stored (x, y) to the displayed (a * x + c * y, b * x + d * y).
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        self._x_step, self._y_step = (-1 if scale < 0 else 1 for scale in ((c, b) if self._is_transposed else (a, d)))

    def __call__(self, frame: VideoFrame) -> np.ndarray:
        """Convert `frame` to uint8 [H, W, 3]."""
        is_hdr = frame.color_trc in _HDR_TRANSFERS
        image = self._reformatter.reformat(
            frame, *self._size, "rgb48le" if is_hdr else "rgb24", interpolation=self._interpolation, threads=1
        ).to_ndarray()
        if is_hdr:
            image = tone_map(image, frame.color_trc, frame.color_primaries)
        return (image.swapaxes(0, 1) if self._is_transposed else image)[:: self._y_step, :: self._x_step]


def tone_map(image: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert `image`, uint16 HLG or PQ RGB [H, W, 3], to uint8 sRGB. `transfer` and `primaries` are FFmpeg's codes.

    swscale can do this too, but takes 3 s per file to build its 3D LUT.
    """
    to_bt709 = np.array(_TO_BT709.get(primaries, _BT2020_TO_BT709), np.float32)
    linear = (_build_eotf_table(transfer).take(image).reshape(-1, 3) @ to_bt709.T).clip(min=0)
    highlight = (linear - _TONE_MAP_KNEE).clip(min=0)
    linear -= highlight * highlight / (highlight + 1 - _TONE_MAP_KNEE)  # Reinhard's curve above the knee.
    return _build_srgb_table().take((linear * 65535).astype(np.uint16)).reshape(image.shape)


@cache
def _build_eotf_table(transfer: int) -> np.ndarray:
    """Linear light, relative to the reference white, for each 16-bit code. The constants are ITU-R BT.2100's."""
    signal = np.linspace(0, 1, 65536)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2  # The system gamma is applied per channel, as FFmpeg's zscale filter does.
    return (nits / _REFERENCE_WHITE_NITS).astype(np.float32)


@cache
def _build_srgb_table() -> np.ndarray:
    """The 8-bit sRGB code for each 16-bit linear value."""
    linear = np.linspace(0, 1, 65536)
    signal = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (255 * signal).round().astype(np.uint8)
