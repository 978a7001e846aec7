"""What a plugin says about itself in `describe`."""

from hetbench.plugin.declarations.plugins import (
    CONSTANTS,
    MODULE_DOMAINS,
    PARAMETERS,
    STATISTICS,
    Extension,
    Metric,
    Plugin,
    Randomness,
)
from hetbench.plugin.declarations.settings import Option, Parameter
from hetbench.plugin.declarations.variants import LIBRARIES_ON, REFERENCE, Placement, Variant
from hetbench.plugin.declarations.workloads import (
    PASS,
    PASSES,
    Ceiling,
    TensorCeiling,
    Work,
    Workload,
)

__all__ = [
    "CONSTANTS",
    "LIBRARIES_ON",
    "MODULE_DOMAINS",
    "PARAMETERS",
    "PASS",
    "PASSES",
    "REFERENCE",
    "STATISTICS",
    "Ceiling",
    "Extension",
    "Metric",
    "Option",
    "Parameter",
    "Placement",
    "Plugin",
    "Randomness",
    "TensorCeiling",
    "Variant",
    "Work",
    "Workload",
]
