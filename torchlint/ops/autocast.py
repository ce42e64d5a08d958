"""What CUDA's autocast does to each operation, by the name that it is called under."""

LOWERED = frozenset("matmul mm bmm mv einsum addmm baddbmm linear conv1d conv2d conv3d".split())  # noqa: SIM905
"""They run in half precision, whatever they are given."""

WIDENED = frozenset(
    """exp expm1 log log2 log10 log1p pow square rsqrt reciprocal acos asin cosh softplus softmax log_softmax
    softmin sum prod cumsum cumprod logsumexp norm vector_norm normalize cosine_similarity cdist dist
    mse_loss l1_loss smooth_l1_loss huber_loss cross_entropy nll_loss kl_div binary_cross_entropy_with_logits
    """.split()  # noqa: SIM905
)
"""They run in float32."""

LOWERED_LAYERS = ("Linear", "Conv")
"""The starts of their names."""
