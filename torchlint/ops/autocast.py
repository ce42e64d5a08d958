"""What autocast does to each operation, by the function or the layer that it is called as.

The lists hold what torch registers, and the calls that are made of those. `name:mode` is a call in that mode.
"""

from typing import NamedTuple

from torchlint.domains.dtypes import FLOAT32, Dtype


class Lists(NamedTuple):
    lowered: frozenset[str]
    """They run in half precision, whatever they are given."""
    widened: frozenset[str]
    """They run in float32."""


def _words(*texts: str) -> frozenset[str]:
    return frozenset(" ".join(texts).split())


_LOWERED = """matmul mm bmm addmm addbmm baddbmm einsum vecdot multi_dot chain_matmul linear prelu conv_tbc
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention
    Linear LazyLinear PReLU RNNCell Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d
    LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d"""
_WIDENED = """prod cdist mse_loss l1_loss smooth_l1_loss huber_loss cross_entropy nll_loss poisson_nll_loss
    kl_div binary_cross_entropy_with_logits"""

CUDA = Lists(
    _words(_LOWERED, "mv addmv addr GRUCell LSTMCell"),
    _words(
        _WIDENED,
        """exp expm1 log log2 log10 log1p pow square rsqrt reciprocal acos arccos asin arcsin cosh softplus
        softmax softmin log_softmax gumbel_softmax sum cumsum cumprod logsumexp norm vector_norm matrix_norm
        normalize cosine_similarity dist pdist pairwise_distance interpolate interpolate:nearest
        interpolate:nearest-exact interpolate:linear interpolate:bilinear interpolate:trilinear
        interpolate:bicubic erfinv""",
    ),
)
CPU = Lists(
    _words(_LOWERED, "inner tensordot cov corrcoef"),
    _words(
        _WIDENED,
        """binary_cross_entropy ctc_loss trace quantile max_pool3d avg_pool3d adaptive_avg_pool3d
        adaptive_max_pool3d AdaptiveMaxPool3d pad:reflect pad:replicate ReflectionPad1d ReflectionPad2d
        ReplicationPad1d ReplicationPad2d ReplicationPad3d inv inv_ex inverse solve cholesky cholesky_ex qr
        eigh eigvalsh svd svdvals""",
    ),
)


class Autocast(NamedTuple):
    dtype: Dtype
    on_cpu: bool = False
    """A device that the code does not show is presumed to be CUDA."""

    def result(self, *names: str, mode: object = None) -> Dtype | None:
        """The dtype that it imposes on a call that goes by these names."""
        lists = CPU if self.on_cpu else CUDA
        keys = [f"{name}:{mode}" for name in names] if isinstance(mode, str) else names
        if not lists.lowered.isdisjoint(names):
            return self.dtype
        return None if lists.widened.isdisjoint(keys) else FLOAT32
