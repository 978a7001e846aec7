"""A PyTorch module's parameters and buffers as inputs, which all variants share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from hetbench.plugin.declarations import CONSTANTS, PARAMETERS, STATISTICS
from hetbench.plugin.problem import Problem
from hetbench.support.errors import InputError, PluginError

MODULE = "module"  # the key in `Problem.info`
# Every module is built from this seed. So one that names its parameters in its own way, and draws
# them in the reference's order, still has the reference's values.
SEED = 42


def with_module(problem: Problem, build: Callable[[], Any]) -> Problem:
    """The problem with the parameters and buffers of the reference's `nn.Module` among its arrays.

    The parameters are varied all together: those that are constant, such as a norm's weights,
    become random, and all are negated. Running statistics are varied if they are read. Other
    buffers, such as a mask, stay as they are.

    All modules run in the mode in which the reference's was built, so batch norm usually takes the
    batch's statistics. But if it has dropout, they run in evaluation mode.
    `problem.info["module"]["mode"]` says which, in words.
    """
    module = _built(build, _place_of(problem))
    has_dropout = module.training and any(map(_drops, module.modules()))
    is_training = module.training and not has_dropout
    tensors = {name: (PARAMETERS, own) for name, own in module.named_parameters()}
    for name, buffer in module.named_buffers():
        is_read = not is_training and name.endswith(("running_mean", "running_var"))
        tensors[name] = (STATISTICS if is_read else CONSTANTS, buffer)
    keys = {name: f"{group}[{name!r}]" for name, (group, _) in tensors.items()}
    arrays = {keys[name]: tensor.detach() for name, (_, tensor) in tensors.items()}
    mode = "training mode" if is_training else "evaluation mode"
    info = {
        "keys": keys,
        "forms": {name: _form(tensor) for name, tensor in _tensors_of(module).items()},
        "marks": _marks(arrays),
        "is_training": is_training,
        "mode": f"{mode}, so dropout is off" if has_dropout else mode,
    }
    arrays = {**problem.arrays, **arrays}
    return replace(problem, arrays=arrays, info={**problem.info, MODULE: info})


class BoundModule:
    """Builds an `nn.Module` in `setup`, for a problem that `with_module` has made.

    Call it with the problem and the module's arguments. Where names and shapes match, the module
    then has the problem's parameters, and copies of its buffers. If it draws random numbers, it is
    seeded alike before each call. A module with tensors that the reference lacks may have derived
    them from its first weights, so it refuses other ones, and its row says so.
    """

    def __init__(self, problem: Problem, build: Callable[[], Any]) -> None:
        import torch

        if not (info := problem.info.get(MODULE)):
            raise PluginError("this variant is a module, so the reference must be one too")
        place = _place_of(problem)
        self._module = _built(build, place).requires_grad_(False)
        if not info["is_training"]:
            self._module.eval()
        self._keys: dict[str, str] = {}  # of the problem's arrays, by the module's names
        self._converted: set[str] = set()  # kept in another type or layout, on purpose
        strangers = []
        for name, tensor in _tensors_of(self._module).items():
            key = info["keys"].get(name)
            if key and problem.arrays[key].shape == tensor.shape:
                self._keys[name] = key
                if _form(tensor) != info["forms"][name]:
                    self._converted.add(name)
            elif (key or name not in info["forms"]) and tensor.is_floating_point():
                strangers.append(name)
        shared = {key: problem.arrays[key] for key in info["keys"].values()}
        if strangers and _marks(shared) != info["marks"]:
            raise InputError(f"its tensor {strangers[0]} matches none of the reference's")
        self._generator = torch.default_generator
        if place.type == "cuda":
            self._generator = torch.cuda.default_generators[place.index]
        self._is_random: bool | None = None
        self._bound: list[Any] = []  # kept, so that no other input can get their addresses
        self._addresses: list[int] = []

    def __call__(self, problem: Problem, *arguments: Any) -> Any:
        arrays: Mapping[str, Any] = problem.arrays
        if [arrays[key].data_ptr() for key in self._keys.values()] != self._addresses:
            self._bind(arrays)
        if self._is_random is not False:
            self._generator.manual_seed(SEED)
        if self._is_random is not None:
            return self._module(*arguments)
        before = self._generator.get_state()
        result = self._module(*arguments)
        self._is_random = not before.equal(self._generator.get_state())
        return result

    def _bind(self, arrays: Mapping[str, Any]) -> None:
        self._bound = [arrays[key] for key in self._keys.values()]
        self._addresses = [array.data_ptr() for array in self._bound]
        tensors = _tensors_of(self._module)
        for name, key in self._keys.items():
            own, given = tensors[name], arrays[key]
            if name in self._converted:
                own.copy_(given)
            else:
                own.data = given if key.startswith(PARAMETERS) else given.clone()
        for part in self._module.modules():
            if hasattr(part, "flatten_parameters"):  # cuDNN wants an RNN's weights in one block
                part.flatten_parameters()


def _built(build: Callable[[], Any], place: Any) -> Any:
    import torch

    with torch.random.fork_rng([place] if place.type == "cuda" else []), place:
        torch.manual_seed(SEED)
        module = build()
    if not isinstance(module, torch.nn.Module):
        raise PluginError(f"a module was declared, and {type(module).__name__} was built")
    return module.to(place)


def _place_of(problem: Problem) -> Any:
    import torch

    tensors = (array for array in problem.arrays.values() if isinstance(array, torch.Tensor))
    return next(tensors, torch.empty(0)).device


def _drops(module: Any) -> bool:
    """An RNN and an attention layer hold a rate of their own."""
    rate = getattr(module, "p" if "Dropout" in type(module).__name__ else "dropout", None)
    return isinstance(rate, int | float) and rate > 0


def _tensors_of(module: Any) -> dict[str, Any]:
    """Its parameters, its buffers and the tensors that are plain attributes."""
    import torch

    plain = {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, torch.Tensor)
    }
    return {**plain, **dict(module.named_parameters()), **dict(module.named_buffers())}


def _form(tensor: Any) -> str:
    return f"{tensor.dtype} {tensor.stride()}"


def _marks(arrays: Mapping[str, Any]) -> str:
    """Each array's first value, which shows whether the arrays have been varied."""
    import torch

    firsts = [array.flatten()[:1].double() for array in arrays.values() if not array.is_complex()]
    return repr(torch.cat(firsts).tolist()) if firsts else ""
