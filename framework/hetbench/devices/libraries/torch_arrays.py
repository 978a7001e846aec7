"""PyTorch's tensors."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from hetbench.devices.libraries.arrays import (
    Arrays,
    Library,
    Located,
    Pullback,
    torch_dtype,
    torch_strides,
)
from hetbench.devices.libraries.dlpack import Export, view_of
from hetbench.support.dtypes import DType, is_added
from hetbench.support.errors import MissingLibraryError, PluginError, UnsupportedError


class Torch(Library):
    name = "torch"
    type_name = "torch.Tensor"
    takes_strides = True

    def __init__(self, gpu: int | None) -> None:
        import torch

        super().__init__(gpu)
        self._torch, self.array_type = torch, torch.Tensor
        if gpu is not None:
            if not torch.cuda.is_available():
                raise MissingLibraryError(
                    f"PyTorch {torch.__version__} finds no GPU; install a build with CUDA"
                )
            torch.cuda.set_device(gpu)

    def wrap(self, memory: Export) -> Any:
        if not is_added(memory.dtype):
            return self._torch.from_dlpack(memory.__dlpack__())
        if not (dtype := getattr(self._torch, memory.dtype.name, None)):
            raise UnsupportedError(f"PyTorch has no {memory.dtype}")
        return self.wrap(memory.as_bits()).view(dtype)

    def from_host(self, array: npt.NDArray[Any]) -> Any:
        # PyTorch takes no read-only memory and no negative stride.
        is_taken = self.gpu is not None and array.flags.writeable and array.flags.c_contiguous
        return self.wrap(Export(array if is_taken else np.array(array), None)).to(self.place)

    def is_packed(self, array: Any) -> bool:
        return array.is_contiguous() and not (array.is_conj() or array.is_neg())

    def contiguous(self, array: Any) -> Any:
        return array.resolve_conj().resolve_neg().contiguous()

    def locate(self, array: Any) -> Located:
        strides = None if array.is_contiguous() else torch_strides(array)
        view = view_of(array, array.data_ptr(), tuple(array.shape), torch_dtype(array), strides)
        return Located(str(array.device), view)

    def adopt(self, array: Any) -> Any:
        if not isinstance(array, self.array_type):
            return super().adopt(array)
        return array.detach().resolve_conj().resolve_neg().to(self.place)  # type: ignore[attr-defined]

    def copy(self, array: Any) -> Any:
        return array.clone()

    def seed(self, seed: int) -> None:
        self._torch.default_generator.manual_seed(seed)
        if self.gpu is not None:
            self._torch.cuda.manual_seed(seed)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        with super().as_default(), self._torch.device(self.place):
            yield

    @contextlib.contextmanager
    def in_full_precision(self) -> Iterator[None]:
        torch, cudnn = self._torch, self._torch.backends.cudnn
        with contextlib.ExitStack() as stack:
            try:
                products, convolutions = torch.get_float32_matmul_precision(), cudnn.allow_tf32
            except RuntimeError:  # the plugin has used the settings that came with PyTorch 2.9
                for flags in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
                    stack.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
                    flags.fp32_precision = "ieee"
            else:
                if products != "highest":
                    stack.callback(torch.set_float32_matmul_precision, products)
                    torch.set_float32_matmul_precision("highest")
                stack.callback(setattr, cudnn, "allow_tf32", convolutions)
                cudnn.allow_tf32 = False
            yield

    def normal(self, shape: tuple[int, ...], dtype: DType, seed: int) -> Any:
        generator = self._torch.Generator(self.place).manual_seed(seed)
        own_type = getattr(self._torch, dtype.name)
        return self._torch.randn(shape, generator=generator, dtype=own_type, device=self.place)

    def differentiate(
        self, function: Callable[[Arrays], Arrays], inputs: Arrays
    ) -> tuple[Arrays, Pullback]:
        leaves = {name: array.detach().requires_grad_() for name, array in inputs.items()}
        with self._torch.enable_grad():
            outputs = function(leaves)

        def pullback(upstream: Arrays) -> Arrays:
            # An output that is marked as not differentiable has no part in the gradients.
            names = [name for name in upstream if outputs[name].requires_grad]
            if not names:
                raise PluginError(
                    "its output has no backward pass; wrap the kernel in a torch.autograd.Function"
                )
            gradients = self._torch.autograd.grad(
                [outputs[name] for name in names],
                list(leaves.values()),
                [upstream[name] for name in names],
                allow_unused=True,
            )
            return dict(zip(leaves, gradients, strict=True))

        return outputs, pullback

    def release_memory(self) -> None:
        if self.gpu is not None:
            self._torch.cuda.empty_cache()

    def why_not_intercepted(self, *, in_setup: bool) -> str | None:
        """Before 2.9, a compiled function that is called under a dispatch mode stays eager."""
        if hasattr(
            self._torch.utils._python_dispatch.TorchDispatchMode, "ignore_compile_internals"
        ):
            return None
        # After the first call, a variant that compiles has imported Dynamo. `setup` may yet do so.
        if in_setup or "torch._dynamo" in sys.modules:
            return "before PyTorch 2.9, that would switch torch.compile off"
        return None

    def reset_peak(self) -> int | None:
        if self.gpu is None:
            return None
        self._torch.cuda.reset_peak_memory_stats()
        return int(self._torch.cuda.memory_allocated())

    def peak_bytes(self) -> int:
        return int(self._torch.cuda.max_memory_allocated())
