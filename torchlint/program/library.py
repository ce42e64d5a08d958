"""What code out of view does with the objects that it is given. Of all else, it may call them."""

import re
import sys


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMERIC = _words("torch numpy math")
LIBRARIES = sys.stdlib_module_names | NUMERIC | _words("scipy einops jax tensorflow")
"""Never looked for in the project."""

ROLES = {
    name: role
    for role, names in {
        "same": "DataParallel DistributedDataParallel FullyShardedDataParallel compile script deepcopy copy"
        " weight_norm spectral_norm convert_sync_batchnorm staticmethod unwrap_model",
        "last": "cast",
        "each": "prepare",
        "chain": "Sequential Compose",
        "collect": "ModuleList ModuleDict OrderedDict dict list tuple set sorted reversed iter deque",
        "element": "next",
        "zip": "zip",
        "enumerate": "enumerate",
        "partial": "partial",
        "call": "checkpoint",
        "type": "type",
    }.items()
    for name in names.split()
}
"""Functions, by their last name."""

MOVES = _words("to cuda cpu eval train half float double bfloat16 requires_grad_ share_memory")
"""The methods of `nn.Module` that give the module back."""
METHODS = dict.fromkeys(MOVES, "same") | {
    name: role
    for role, names in {
        "same": "type to_empty copy values children apply",
        "add": "append add insert appendleft add_module register_module",
        "extend": "extend update",
        "get": "get pop setdefault",
        "items": "items named_children",
        "keys": "keys",
    }.items()
    for name in names.split()
}
"""Those of containers and of `nn.Module`."""

INERT = _words(
    "len range print isinstance issubclass hasattr callable int float bool str repr id abs round format"
    " info debug warning write save load_state_dict wraps signature isclass isfunction is_tensor"
)
"""They call nothing that they are given."""

PLAIN_DECORATORS = _words(
    "staticmethod classmethod property cached_property abstractmethod setter wraps lru_cache cache dataclass"
    " no_grad enable_grad inference_mode set_grad_enabled autocast custom_fwd custom_bwd script script_method"
    " compile ignore unused export overload override final once_differentiable contextmanager"
)
"""They keep the function to those who name it."""

CONTAINERS = _words("Sequential ModuleList ModuleDict OrderedDict dict list")
PLAIN_BASES = CONTAINERS | _words(
    "object ABC Generic Protocol NamedTuple Module ScriptModule Function Dataset IterableDataset"
)
"""Of the methods of a subclass, they call only dunders and `HOOKS`."""
HOOKS = _words("backward jvp vmap setup_context extra_repr reset_parameters _apply _load_from_state_dict")

BACKWARD = _words("backward manual_backward grad")
TRAINERS = ("Trainer", "TrainingArguments")
TRAINING_HOOKS = _words("training_step compute_loss")
LIGHTNING = ("lightning.", "pytorch_lightning.")
EVALUATION_HOOKS = frozenset(
    hook.format(stage)
    for stage in ("validation", "test", "predict")
    for hook in _words("{}_step {}_step_end {}_epoch_end on_{}_epoch_end on_{}_batch_end")
)
"""Lightning calls these with autograd off."""
LIGHTNING_HOOK = re.compile(
    r"(?:on|configure|training|validation|test|predict|optimizer|lr_scheduler|transfer|prepare|to|log)_.*"
    r"|.*_(?:dataloader|optimizer|backward)|forward|setup|teardown|log|clip_gradients|compute_loss"
)
"""Beside a module's own `HOOKS`, all that Lightning calls of a `LightningModule`."""
TRAINER_METHODS = _words("fit validate test predict")
BATCH_HOOKS = _words("on_before_batch_transfer on_after_batch_transfer on_train_batch_start")
"""They get a batch between the loader and `training_step`."""

FLOAT16 = _words("half float16")
HALF_PRECISION = FLOAT16 | _words("bfloat16 autocast HalfTensor")

REPORTS = _words(
    "print pprint format str repr info debug warning warn error log_dict log_metric log_metrics log_value"
    " add_scalar add_scalars add_histogram add_image add_images add_audio add_text"
    " set_description set_postfix plot imshow isinstance"
)
"""They show what they are given, or only look at it."""
PLOTTING = ("matplotlib.", "seaborn.")
PURE = ("torch.", "numpy.", "math.", "scipy.", "skimage.", "einops.", "torchvision.utils.", "PIL.")
"""A function of these libraries whose result is used keeps nothing of its arguments but that result."""


def is_followed(dotted: str) -> bool:
    """Whether a call of a library's function may give back an object of the project."""
    return dotted.rpartition(".")[2] in ROLES and not dotted.startswith("numpy.")


def is_lightning_module(bases: set[str]) -> bool:
    return bases - PLAIN_BASES == {"LightningModule"}


def is_wrapper(dotted: str) -> bool:
    """Whether a library's function gives back something that behaves as its first argument does."""
    return is_followed(dotted) and ROLES[dotted.rpartition(".")[2]] == "same"
