"""Turns the `Benchmark` of a script, a test or a notebook into a plugin file for the workers."""

import hashlib
import io
import linecache
import sys
from pathlib import Path
from typing import Any

from hetbench.plugin.benchmark import Benchmark
from hetbench.support.cache_entries import cache_path
from hetbench.support.errors import PluginError
from hetbench.support.files import cache_root, naming_cache, write_whole

FILE_MODULE = "hetbench_plugin_"  # how the module name of a plugin's `.py` file begins
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


def as_plugin(plugin: str | Path | Benchmark) -> str:
    """A plugin's name or path. A `Benchmark`'s functions are first pickled, as they are now."""
    if not isinstance(plugin, Benchmark):
        return str(plugin)
    if plugin.module.startswith(FILE_MODULE):
        raise PluginError(
            'it runs itself when it is loaded; put that under `if __name__ == "__main__":`'
        )
    text = f"import pickle\n\nbenchmark = pickle.loads({_pickled(plugin)!r})\n".encode()
    # The import path decides which modules the functions use, and so what the reference answers.
    folder = cache_root() / "functions"
    imports = [
        Path.cwd(),
        *(entry for entry in dict.fromkeys(sys.path) if Path(entry).parent != folder),
    ]
    digest = hashlib.sha256(text + ascii(imports).encode()).hexdigest()
    path = cache_path("functions", digest[:24]) / "pickled_functions.py"
    with naming_cache(path):
        path.parent.mkdir(exist_ok=True)
    with write_whole(path) as stream:
        stream.write(text)
    return str(path)


def _pickled(benchmark: Benchmark) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if type(value).__name__ != "JITFunction":
                return super().reducer_override(value)
            options = {name: getattr(value, name) for name in _JIT_OPTIONS if hasattr(value, name)}
            return _triton_kernel, (
                value.fn,
                linecache.getlines(value.fn.__code__.co_filename),
                options,
            )

    # By value, since a worker may be unable to import the module, or would run its script again.
    home, stream = sys.modules.get(benchmark.module), io.BytesIO()
    if home:
        cloudpickle.register_pickle_by_value(home)
    try:
        Pickler(stream).dump(benchmark)
    except Exception as error:
        raise PluginError(
            f"the functions of {benchmark.name} cannot be sent to a worker process ({error}); "
            "create that object inside the function that uses it, or use a plugin file"
        ) from None
    finally:
        if home:
            cloudpickle.unregister_pickle_by_value(home)
    return stream.getvalue()


def _triton_kernel(function: Any, lines: list[str], options: dict[str, Any]) -> Any:
    """Triton compiles from a function's source, which for a notebook's cell is in no file."""
    import triton

    name = function.__code__.co_filename
    linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    return triton.jit(function, **options)
