"""What a calibration leaves for the other processes that make the same problem.

The scales themselves are as large as the answer, and stay in their process. But most right answers
are within the bounds even by the smallest of them, and then need no calibration of their own.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from hetbench.support.dtypes import is_floating
from hetbench.support.errors import InputError
from hetbench.support.files import write_whole
from hetbench.verification.arrays import dtype_of, size_of, smallest_value
from hetbench.verification.calibration import Calibration

FILE = "least_scales.json"  # in the problem's folder


def save_least_scales(folder: Path, digests: Mapping[str, str], calibration: Calibration) -> None:
    scales = {
        name: (smallest_value(narrow), smallest_value(wide))
        for name, (truth, narrow, wide) in calibration.items()
        if is_floating(dtype_of(truth)) and size_of(truth)
    }
    # Without the file, the next process calibrates for itself.
    with contextlib.suppress(OSError, InputError), write_whole(folder / FILE) as stream:
        stream.write(json.dumps([dict(digests), scales]).encode())


def load_least_scales(folder: Path, digests: Mapping[str, str], name: str) -> tuple[float, float]:
    """An output's smallest narrow and wide scales; or zeros. Another device makes other inputs."""
    with contextlib.suppress(FileNotFoundError):
        calibrated_for, scales = json.loads((folder / FILE).read_bytes())
        if calibrated_for == digests and name in scales:
            return scales[name][0], scales[name][1]
    return 0.0, 0.0
