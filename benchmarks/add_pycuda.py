"""Installs PyCUDA into one of asv's environments, if this machine has a CUDA toolkit.

It cannot stand in asv's matrix, as it builds only beside a toolkit. A failed build is not fatal:
the CUDA benchmarks then skip, or fail under HETBENCH_ASV_REQUIRE=cuda.
"""

import shutil
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    tried = Path(sys.prefix, "pycuda-was-tried")  # asv calls this for every commit
    if shutil.which("nvcc") and not tried.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "pycuda"], check=False)
        tried.touch()
