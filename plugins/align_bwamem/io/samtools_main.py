"""The `samtools` command, by way of pysam. It runs as a script, so that it starts quickly."""

import ctypes
import os
import signal
import sys
import tempfile

PR_SET_PDEATHSIG = 1  # from <sys/prctl.h>


def main() -> None:
    import pysam

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):  # so that no sort outlives `kill -9`
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # pysam would collect samtools' messages in a temporary file, which stays behind if this process
    # is killed, and takes no message on a full disk. This sends them to standard error.
    empty = f"/dev/fd/{os.open(os.devnull, os.O_RDONLY)}"
    vars(tempfile)["mkstemp"] = lambda: (os.dup(2), empty)
    vars(os)["remove"] = lambda _: None
    try:
        getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
    except pysam.SamtoolsError:
        sys.exit(1)


if __name__ == "__main__":
    main()
