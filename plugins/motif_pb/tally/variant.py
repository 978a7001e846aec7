"""The tally of the `cpu`, `cuda` and `opencl` variants: the call that `bench motif` ranks by."""

from hetbench import Accelerator, Answer, Device, Problem
from motif_pb.discovery import histograms
from motif_pb.discovery.sequence_sets import ScoringSet
from motif_pb.patterns import orientations
from motif_pb.problem import Search


def setup(problem: Problem, device: Device) -> Search:
    if isinstance(device, Accelerator):
        histograms.compile_kernel(device, 2 if problem.params["strands"] == "both" else 1)
    return tally


def tally(problem: Problem, device: Device) -> Answer:
    arrays, params = problem.arrays, problem.params
    sequences = ScoringSet(
        text=arrays["text"],
        bounds=arrays["bounds"],
        groups=arrays["groups"],
        class_count=params["groups"] // 2,
        set_ends=[len(arrays["groups"])],
    )
    oriented = orientations(arrays["patterns"], params["l"], params["strands"])
    return {"counts": histograms.count_distances(device, oriented, params["l"], sequences)}
