"""Reads the logs of compute-sanitizer and Oclgrind.

Every report in a log is a finding, whether or not its form is known, unless it is listed here as
harmless or as a failure of the tool itself.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

# The tool could not do its work, so the variant is neither clean nor faulty.
_TOOL_FAILURE = re.compile(
    r"OCLGRIND FATAL ERROR|Internal Sanitizer Error|Unable to find injection library"
    r"|Target application|(Error: )?GPU debugging features|ERROR SUMMARY: \d+ errors? w\w+ not"
    r"|Error: (Target application|process didn't terminate|No attachable process|Device not"
    r"|Failed to (initialize|allocate)|couldn't find exit code)"
)
_CUDA_REMARK = re.compile(r"COMPUTE-SANITIZER$|Variable environment|WARN(ING)?:|Warning:")
_CUDA_SUMMARY = re.compile(r"[A-Z]+ SUMMARY: (\d+)")
_CUDA_FRAMES = (
    # From CUDA 12.3 on: `at kernel+0xd0 in file.cu:35`.
    re.compile(r"(?:\bat |Device Frame: ?)(?P<kernel>.+?)\+0x\w+(?: in (?P<place>.+:\d+))?"),
    # Before: `at 0xd0 in file.cu:35:kernel`, and then perhaps a count or an offset in brackets.
    re.compile(
        r"(?:\bat 0x\w+ in |Device Frame: ?)(?:(?P<place>.+?:\d+):)?(?P<kernel>.+?)"
        r"(?: \[\w+(?: hazards?)?\]| \(.* : 0x\w+\))?$"
    ),
)
# A library's own kernels may read padding or race by design. They come with no source lines.
_VENDOR_KERNEL = re.compile(r"\bat::|\bcub::|cutlass|cublas|cudnn|nvjet|xmma|\bsm\d+_|gemv|sgemm_")


def tool_failure(log: str) -> str | None:
    """What the tool says of its own failure, if it failed."""
    failures = (report for report in _reports(log) if _TOOL_FAILURE.match(report))
    return next((" ".join(" ".join(text.splitlines()[:2]).split()) for text in failures), None)


def oclgrind_findings(log: str) -> Iterator[str]:
    reports = _reports(log)
    for report in reports:
        is_last_word = "suppressing further errors" in report.partition("\n")[0] and reports[1:]
        if not (is_last_word or _TOOL_FAILURE.match(report)):
            what = re.sub(r" address 0x\w+", "", report.partition("\n")[0])
            kernel = re.search(r"Kernel: +(\S+)", report)
            places = re.findall(r"At line (\d+).* of (.+):", report)
            yield _finding(what, kernel and kernel[1], [f"{file}:{line}" for line, file in places])


def cuda_findings(log: str, tool: str) -> Iterator[str]:
    is_explained = False  # whether a report accounts for the errors that the summary counts
    for report in _reports(log):
        what, frames = report.partition("\n")[0], _cuda_frames(report)
        if _TOOL_FAILURE.match(report):
            is_explained = True
        elif summary := _CUDA_SUMMARY.match(report):
            if int(summary[1]) and not is_explained:
                yield what
        elif frames or "Race reported" in what or not _CUDA_REMARK.match(what):
            is_explained = True
            kernel = frames[-1]["kernel"] if frames else None
            places = [frame["place"] for frame in frames if frame["place"]]
            if places or tool == "memcheck" or not _VENDOR_KERNEL.search(kernel or ""):
                if accesses := " and a ".join(re.findall(r"(\w+) access at", report)).lower():
                    what = f"Race in shared memory between a {accesses}"
                yield _finding(what, kernel, places)


def _reports(log: str) -> list[str]:
    """In both tools' logs, a report's first line is its only one that is not indented."""
    text = re.sub(r"(?m)^=+ ?", "", log)
    # The exception: Oclgrind gives the cause of its own failure on a second such line.
    text = re.sub(r"(?m)^(OCLGRIND FATAL ERROR.*\n)", r"\1 ", text)
    return [report.strip() for report in re.split(r"\n(?=\S)", text) if report.strip()]


def _cuda_frames(report: str) -> list[re.Match[str]]:
    """The places in device code that a report names, the innermost first."""
    new, old = _CUDA_FRAMES
    frames = (new.search(line) or old.search(line.rstrip()) for line in report.splitlines())
    return [frame for frame in frames if frame]


def _finding(what: str, kernel: str | None, places: Sequence[str]) -> str:
    if kernel:
        where = " and ".join(dict.fromkeys(Path(place).name for place in places))
        what += f", in kernel {kernel}, at {where or 'a line that was not compiled in'}"
    if re.search(r"\brace\b", what.partition(",")[0], re.IGNORECASE):
        what += "; look for a missing barrier or atomic"
    return what
