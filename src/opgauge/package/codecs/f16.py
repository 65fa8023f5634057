"""f16 weights, in a method whose activations and results are float32."""

from opgauge.package.encoding.layout import Role, float_plane
from opgauge.package.encoding.numbers import F16
from opgauge.package.encoding.weight import WeightFormat

FORMATS = [
    WeightFormat(
        "opgauge:f16",
        "w16a32",
        "f16 weights; float32 activations",
        (float_plane(Role.CODES, F16, 1),),
        lambda matrix: {Role.CODES: matrix},
        dtypes=("f32",),
    )
]
