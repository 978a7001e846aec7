"""Gives each exception from a variant its kind of failure."""

from hetbench.devices.libraries.arrays import PACKAGES
from hetbench.plugin.loading import describe_exception
from hetbench.results.failures import Failure, Kind
from hetbench.verification.arrays import is_out_of_memory

# By the name of a class, since the libraries that define most of them may not be installed.
KINDS = {
    "MissingLibraryError": Kind.MISSING_LIBRARY,
    "UnsupportedError": Kind.UNSUPPORTED,
    "InputError": Kind.REFUSED_INPUT,
    "PluginError": Kind.BROKEN_CONTRACT,
    "DeviceMemoryError": Kind.OUT_OF_MEMORY,
    "CompileError": Kind.COMPILE_ERROR,  # ours, and PyCUDA's
    "CompileException": Kind.COMPILE_ERROR,  # CuPy
    "CompilationError": Kind.COMPILE_ERROR,  # Triton
    "TorchDynamoException": Kind.COMPILE_ERROR,
    "NumbaError": Kind.COMPILE_ERROR,
    "SyntaxError": Kind.COMPILE_ERROR,
}


def failure_of(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return Failure(error.kind, error.reason, error.largest_error, error.error_map)
    if isinstance(error, ModuleNotFoundError) and error.name in PACKAGES:
        advice = PACKAGES[error.name]
        return Failure(Kind.MISSING_LIBRARY, f"{error.name} is not installed; {advice}")
    if is_out_of_memory(error):
        return Failure(Kind.OUT_OF_MEMORY, describe_exception(error))
    kinds = (KINDS[base.__name__] for base in type(error).__mro__ if base.__name__ in KINDS)
    return Failure(next(kinds, Kind.EXCEPTION), describe_exception(error))
