"""Products of matrices, norms, distances, decompositions and spectra."""

from collections.abc import Callable

from torchlint.domains.dtypes import COMPLEX, INTEGER
from torchlint.domains.ranges import ANYTHING, INF, NAN, NON_NEGATIVE, SIGNED_UNIT, Range, between, covering
from torchlint.ops import transfers as t
from torchlint.ops.spec import Role, Setting, Spelling, Trait
from torchlint.ops.table import define

REDUCES, MIXES = Role.REDUCES, Role.MIXES
_UNKNOWN = t.always(ANYTHING)


def _added_product(
    make: Callable[..., object], input: object, mat1: object, mat2: object, beta: object, alpha: object
) -> object:
    return make("add", make("mul", input, beta), make("mul", make("matmul", mat1, mat2), alpha))


define(
    "matmul",
    MIXES,
    "input other",
    t.inner_product,
    also=[
        "inner vdot",
        Spelling("mm bmm", "input other|mat2"),
        Spelling("mv", "input other|vec"),
        Spelling("dot", "input other|tensor"),
        Spelling("vecdot", "input other|y * ~dim=-1"),
        Spelling("tensordot", "input other|b ~dims|axes=2"),
        Spelling("torch.einsum", "~equation *factors"),
        Spelling("addmm baddbmm", "input mat1|batch1 mat2|batch2 * beta=1 alpha=1", _added_product),
        Spelling("Tensor.addmm", "input mat1 mat2 * beta=1 alpha=1", _added_product),
        Spelling("Tensor.addmm", "input beta alpha mat1 mat2", _added_product),
    ],
    traits=Trait.KEEPS_WHOLE | Trait.APPLIES_WEIGHTS | Trait.STAYS_ARBITRARY | Trait.SUMS,
)
define("outer", MIXES, "input vec2", t.multiply)
define("cross", MIXES, "input other ~dim=", _UNKNOWN)
define("det", MIXES, "input", _UNKNOWN)
define("basis", MIXES, "input", _UNKNOWN, spelled=[], pure=False)
define("status", MIXES, "input", t.COUNT, INTEGER, spelled=[])
define("cov", MIXES, "input * ~correction=1 ~fweights= ~aweights=", _UNKNOWN, "floating")
define("corrcoef", MIXES, "input", _UNKNOWN, "floating")


def _factorisation(name: str, signature: str, *spelled: str | Spelling) -> None:
    define(name, MIXES, signature, _UNKNOWN, spelled=spelled, traits=Trait.NEEDS_FULL_RANK)


_UNCHECKED = "~check_errors=False"
_factorisation(
    "inv",
    "input",
    "linalg.inv torch.inverse Tensor.inverse",
    Spelling("linalg.inv_ex", f"input * {_UNCHECKED}", gives="inverse=inv info=status"),
)
_factorisation(
    "solve",
    "input other|B * ~left=True",
    "linalg.solve",
    Spelling("linalg.solve_ex", f"input other|B * ~left=True {_UNCHECKED}", gives="result=solve info=status"),
)
_factorisation(
    "cholesky",
    "input ~upper=False",
    "torch.cholesky Tensor.cholesky",
    Spelling("linalg.cholesky", "input * ~upper=False"),
    Spelling("linalg.cholesky_ex", f"input * ~upper=False {_UNCHECKED}", gives="L=cholesky info=status"),
)
_factorisation(
    "solve_triangular",
    "input other|B * ~upper ~left=True ~unitriangular=False",
    "linalg.solve_triangular",
)
_factorisation("logdet", "input", "logdet", Spelling("slogdet", gives="sign=phase logabsdet=logdet"))
define("phase", MIXES, "input", t.always(SIGNED_UNIT | NAN), spelled=[], differentiable=False)
define(
    "triangle",
    MIXES,
    "input ~mode='reduced'",
    _UNKNOWN,
    spelled=[Spelling("linalg.qr", gives="Q=basis R=triangle")],
)
define(
    "eigvals",
    MIXES,
    "input",
    _UNKNOWN,
    COMPLEX,
    spelled=[
        "linalg.eigvals",
        Spelling("linalg.eig", gives="eigenvalues=eigvals eigenvectors=complex_basis"),
    ],
)
define("complex_basis", MIXES, "input", _UNKNOWN, COMPLEX, spelled=[], pure=False)
define(
    "eigvalsh",
    MIXES,
    "input ~UPLO='L'",
    _UNKNOWN,
    "real",
    also=[Spelling("eigh", gives="eigenvalues=eigvalsh eigenvectors=basis")],
)
define(
    "svdvals",
    MIXES,
    "input * ~driver=",
    t.LOSS,
    "real",
    also=[
        Spelling("svd", "input ~some=True ~compute_uv=True", gives="U=basis S=svdvals V=basis"),
        Spelling("linalg.svd", "input ~full_matrices=True * ~driver=", gives="U=basis S=svdvals Vh=basis"),
        Spelling("torch.svd_lowrank", "input ~q=6 ~niter=2", gives="basis svdvals basis"),
        Spelling("torch.pca_lowrank", "input ~q= ~center=True ~niter=2", gives="basis svdvals basis"),
    ],
)


def _length(values: Range, *, p: Setting) -> Range:
    order = 2 if p.value in (None, "fro", "nuc") else p.range.point
    least = t.absolute(values).low
    if order is None:
        return _length(values, p=Setting(None)) if p.range.high > 0 else NON_NEGATIVE | NAN
    if order == 0:
        return between(least > 0, INF)
    # The powers may underflow or overflow where the length would not.
    is_lost = abs(order) < INF and least < 1e-36 ** (1 / max(2, abs(order)))
    if order < 0:
        share = t.SMALLEST_SHARE ** (-1 / order)
        is_lost |= order > -INF and least > 1e36 ** (1 / max(1, -order))
        return between(0 if is_lost else least * share, INF) | NAN
    return covering([(0 if is_lost else least, INF)], nan=values.nan)


def _size_of_matrix(values: Range, *, p: Setting) -> Range:
    """Of order -2 it is the least singular value."""
    return NON_NEGATIVE | NAN if p.range.point == -2 else _length(values, p=p)


for _name, _transfer in (
    ("norm", _size_of_matrix),
    ("matrix_norm", _size_of_matrix),
    ("vector_norm", _length),
):
    _signature = "input ~p|ord= ~dim= ~keepdim=False * ~dtype="
    define(_name, REDUCES, _signature, _transfer, "real", traits=Trait.SUMMARISES | Trait.KEEPS_PEAK, ulps=4)


def _unguarded_cosine(make: Callable[..., object], x1: object, x2: object) -> object:
    return make("div", make("sum", make("mul", x1, x2)), make("mul", make("norm", x1), make("norm", x2)))


def _scaled_to_unit(values: Range, *, p: Setting) -> Range:
    reach = 1.0 if p.range.high > 0 else INF
    return between(-reach if values.low < 0 else 0, reach if values.high > 0 else 0) | NAN


def _offset_distance(*_: Range, p: Setting, eps: Setting) -> Range:
    """A difference is presumed not to cancel the epsilon that is added to it."""
    return _length(t.multiply(eps.range, between(0.1, 1)), p=p) | NAN


define(
    "normalize",
    MIXES,
    "input ~p=2 ~dim=1 ~eps=1e-12",
    _scaled_to_unit,
    "floating",
    spelled=[
        Spelling(
            "normalize",
            "input ~p=2 ~dim=1 ~eps:0",
            lambda make, input: make("div", input, make("norm", input)),
        ),
        "normalize",
    ],
)
define(
    "cosine_similarity",
    MIXES,
    "x1 x2 ~dim=1 ~eps=1e-8",
    t.always(t.COSINES | NAN),
    "floating",
    spelled=[
        Spelling("cosine_similarity nn.CosineSimilarity", "x1 x2 ~dim=1 ~eps:0", _unguarded_cosine),
        "cosine_similarity nn.CosineSimilarity",
    ],
    ulps=2,
)
define("cdist", MIXES, "x1 x2 ~p=2 ~compute_mode=", t.LOSS, "floating")
define("dist", MIXES, "input other ~p=2", t.LOSS, "floating")
define("pdist", MIXES, "input ~p=2", t.LOSS, "floating")
define(
    "pairwise_distance",
    MIXES,
    "x1 x2 ~p=2 ~eps=1e-6 ~keepdim=False",
    _offset_distance,
    "floating",
    also=["nn.PairwiseDistance"],
)

define("fft rfft ifft", MIXES, "input ~n= ~dim=-1 ~norm=", _UNKNOWN, COMPLEX)
define("fft2 fftn rfft2 rfftn ifft2 ifftn", MIXES, "input ~s= ~dim= ~norm=", _UNKNOWN, COMPLEX)
_STFT = "input ~n_fft ~hop_length= ~win_length= ~window= ~center=True ~pad_mode='reflect' ~normalized=False"
_STFT += " ~onesided= ~return_complex{} ~align_to_window="
define(
    "stft",
    MIXES,
    _STFT.format(""),
    _UNKNOWN,
    COMPLEX,
    spelled=[
        Spelling(
            "stft", _STFT.format(":False"), lambda make, input: make("view_as_real", make("stft", input))
        ),
        "stft",
    ],
)
