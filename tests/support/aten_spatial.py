"""Examples of convolution, pooling and resampling."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.support.aten_inputs import (
    F32_ONLY,
    IMAGE,
    SIGNAL,
    VOLUME,
    distinct,
    example,
    normal,
    uniform,
    weight,
)

aten = torch.ops.aten
FILTERS = (IMAGE, weight(6, 4, 3, 3), normal(6))
TRANSPOSED = (IMAGE, weight(4, 3, 3, 2))
GRID = (IMAGE, uniform(-1.2, 1.2, 2, 5, 7, 2))


def given(function, *args, **options):
    """The function with its last arguments fixed."""
    return lambda *tensors: function(*tensors, *args, **options)


resize = partial(given, F.interpolate)


def grid_sample(mode, padding, align_corners=False):
    return given(F.grid_sample, mode, padding, align_corners)


CONVOLUTIONS = [
    example("conv1d", F.conv1d, SIGNAL, weight(5, 6, 3), normal(5)),
    example(
        "conv1d_strided", given(F.conv1d, stride=2, padding=3, dilation=2), SIGNAL, weight(5, 6, 3)
    ),
    example("conv1d_depthwise", given(F.conv1d, groups=6), SIGNAL, weight(6, 1, 4)),
    example("conv2d", F.conv2d, *FILTERS),
    example("conv2d_strided", given(F.conv2d, stride=(2, 1), padding=(1, 2)), *FILTERS),
    example("conv2d_dilated", given(F.conv2d, dilation=(2, 3), padding=1), *FILTERS),
    example("conv2d_same", given(F.conv2d, padding="same"), *FILTERS),
    example("conv2d_groups", given(F.conv2d, groups=2), IMAGE, weight(6, 2, 2, 3)),
    example("conv2d_depthwise", given(F.conv2d, groups=4, padding=1), IMAGE, weight(8, 1, 3, 3)),
    example("conv2d_pointwise", F.conv2d, IMAGE, weight(5, 4, 1, 1), normal(5)),
    example("conv2d_unbatched", F.conv2d, normal(4, 9, 11), weight(5, 4, 3, 3)),
    example("conv3d", F.conv3d, VOLUME, weight(3, 2, 2, 3, 3), normal(3)),
    example(
        "conv3d_strided",
        given(F.conv3d, stride=(1, 2, 3), padding=1, groups=2),
        VOLUME,
        weight(4, 1, 3, 3, 3),
    ),
    example(
        "conv_transpose1d", given(F.conv_transpose1d, stride=3), SIGNAL, weight(6, 3, 4), normal(3)
    ),
    example("conv_transpose2d", F.conv_transpose2d, *TRANSPOSED, normal(3)),
    example(
        "conv_transpose2d_output_padding",
        given(F.conv_transpose2d, None, 2, 1, (1, 0)),
        *TRANSPOSED,
    ),
    example("conv_transpose2d_groups", given(F.conv_transpose2d, groups=2), *TRANSPOSED, normal(6)),
    example("conv_transpose2d_dilated", given(F.conv_transpose2d, dilation=(2, 3)), *TRANSPOSED),
    example(
        "conv_transpose3d",
        given(F.conv_transpose3d, stride=(2, 1, 1), padding=1),
        VOLUME,
        weight(2, 3, 3, 2, 3),
    ),
    example("im2col", given(F.unfold, (2, 3), padding=1, stride=2), IMAGE),
    example("col2im", given(F.fold, (7, 9), (2, 3)), normal(2, 12, 42)),
    example("col2im_strided", given(F.fold, (7, 9), 3, (1, 2), 1, 2), normal(1, 18, 16)),
]

POOLING = [
    example("avg_pool1d", given(F.avg_pool1d, 3, 2, 1), SIGNAL),
    example("avg_pool1d_ceil", given(F.avg_pool1d, 4, 3, 1, True, False), SIGNAL),
    example("avg_pool2d", given(F.avg_pool2d, 2), IMAGE),
    example("avg_pool2d_padded", given(F.avg_pool2d, (3, 2), (2, 1), 1), IMAGE),
    example("avg_pool2d_padding_uncounted", given(F.avg_pool2d, 3, 2, 1, False, False), IMAGE),
    example("avg_pool2d_ceil", given(F.avg_pool2d, 4, 3, 1, ceil_mode=True), IMAGE),
    example("avg_pool2d_divisor", given(F.avg_pool2d, 3, divisor_override=5), IMAGE),
    example("avg_pool3d", given(F.avg_pool3d, (2, 3, 3), 2), VOLUME, dtypes=F32_ONLY),
    example("avg_pool3d_ceil", given(F.avg_pool3d, 3, 3, 1, True, False), VOLUME, dtypes=F32_ONLY),
    example("adaptive_avg_pool1d", given(F.adaptive_avg_pool1d, 7), SIGNAL),
    example("adaptive_avg_pool2d", given(F.adaptive_avg_pool2d, (4, 3)), IMAGE),
    example("adaptive_avg_pool2d_global", given(F.adaptive_avg_pool2d, 1), IMAGE),
    example("adaptive_avg_pool2d_larger", given(F.adaptive_avg_pool2d, (11, 13)), IMAGE),
    example("adaptive_avg_pool3d", given(F.adaptive_avg_pool3d, (2, 3, 4)), VOLUME),
    example("max_pool1d", given(F.max_pool1d, 3, 2, 1), SIGNAL),
    example("max_pool2d", given(F.max_pool2d, 2), IMAGE),
    example("max_pool2d_dilated", given(F.max_pool2d, (3, 2), 1, 1, 2), IMAGE),
    example("max_pool2d_ceil", given(F.max_pool2d, 4, 3, 1, ceil_mode=True), IMAGE),
    example("max_pool2d_indices", given(F.max_pool2d_with_indices, 3, 2, 1), distinct(2, 3, 9, 11)),
    example("max_pool3d", given(F.max_pool3d, 2, ceil_mode=True), VOLUME),
    example(
        "max_pool3d_indices", given(F.max_pool3d_with_indices, 3, 2, 1), distinct(1, 2, 5, 7, 9)
    ),
    example("adaptive_max_pool1d", given(F.adaptive_max_pool1d, 7), SIGNAL),
    example("adaptive_max_pool2d", given(F.adaptive_max_pool2d, (4, 3)), IMAGE),
    example("adaptive_max_pool3d", given(F.adaptive_max_pool3d, (2, 3, 4)), VOLUME),
    example("lp_pool1d", given(F.lp_pool1d, 2, 3), SIGNAL),
    example("lp_pool2d", given(F.lp_pool2d, 2, 3, 2), IMAGE),
]

RESAMPLING = [
    example("nearest_1d", resize(47), SIGNAL),
    example("nearest_2d", resize(scale_factor=2), IMAGE),
    example("nearest_2d_size", resize((13, 7)), IMAGE),
    example("nearest_3d", resize((7, 5, 11)), VOLUME),
    example("nearest_exact", resize((13, 7), mode="nearest-exact"), IMAGE),
    example("linear_1d", resize(47, mode="linear"), SIGNAL),
    example("linear_1d_corners", resize(17, mode="linear", align_corners=True), SIGNAL),
    example("bilinear_2d", resize(scale_factor=2, mode="bilinear"), IMAGE),
    example("bilinear_2d_size", resize((13, 7), mode="bilinear"), IMAGE),
    example("bilinear_2d_factor", resize(scale_factor=(1.7, 0.6), mode="bilinear"), IMAGE),
    example("bilinear_2d_corners", resize((13, 17), mode="bilinear", align_corners=True), IMAGE),
    example("bicubic", resize((13, 7), mode="bicubic"), IMAGE),
    example("bicubic_corners", resize((13, 17), mode="bicubic", align_corners=True), IMAGE),
    example("trilinear", resize((7, 5, 11), mode="trilinear"), VOLUME),
    example("trilinear_corners", resize((7, 5, 11), mode="trilinear", align_corners=True), VOLUME),
    example("area", resize((4, 5), mode="area"), IMAGE),
    example("grid_sample", grid_sample("bilinear", "zeros"), *GRID),
    example("grid_sample_border", grid_sample("bilinear", "border", align_corners=True), *GRID),
    example("grid_sample_reflection", grid_sample("bilinear", "reflection"), *GRID),
    example("grid_sample_nearest", grid_sample("nearest", "zeros"), *GRID),
    example("grid_sample_bicubic", grid_sample("bicubic", "border"), *GRID),
]

EXAMPLES = CONVOLUTIONS + POOLING + RESAMPLING
