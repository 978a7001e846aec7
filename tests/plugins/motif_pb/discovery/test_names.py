"""Known motifs, the names that they give, and the page that shows them."""

import dataclasses
import html
import json
import re
import sys

import numpy as np
import pytest

from hetbench import InputError
from in_process import bench_in_process
from motif_pb import Match, format_motifs
from motif_pb.discovery.known import read_known
from motif_pb.discovery.logo import letter_heights
from support import assert_refused, rendered

COUNTS = [[6, 0, 1, 1], [0, 8, 0, 0], [2, 2, 4, 0]]
MEME = """MEME version 4

MOTIF M1 One
letter-probability matrix: alength= 4 w= 3 nsites= 8 E= 0
0.75 0 0.125 1.25e-1
0 1 0 0
.25 .25 .5 0
URL https://example.org/M1
"""
JASPAR = ">M1\tOne\nA [ 6 0 2 ]\nC [0 8 2]\nG  [ 1.0 0 4 ]\nT [ 1 0 0 ]\n"


@pytest.fixture(scope="module")
def clean(find, inputs):
    return find(inputs / "clean.fa", 10, 1, top=2)


@pytest.mark.parametrize(
    "text",
    [
        MEME,
        "\ufeff" + MEME.replace("\n", " \r\n\r\n"),
        MEME.replace(" alength= 4 w= 3 nsites= 8 E= 0", ""),
        MEME.replace("letter-", "log-odds matrix:\n-1 2 3 4\nletter-"),
        JASPAR,
        JASPAR.replace("T [", "U [").rstrip(),
        ">M1 One\n6 0 2\n0 8 2\n1 0 4\n1 0 0\n\n",
        ">M1 One\nT [ 1 0 0 ]\nA [ 6 0 2 ]\nC [ 0 8 2 ]\nG [ 1 0 4 ]\n",
    ],
)
def test_known_motifs_as_people_save_them(tmp_path, text):
    (path := tmp_path / "known").write_text(text, newline="")
    ((identifier, name, frequencies),) = read_known(path)
    assert (identifier, name, (8 * frequencies).tolist()) == ("M1", "One", COUNTS)


@pytest.mark.parametrize("output_format", ["meme", "jaspar"])
def test_our_own_output_is_read_back(clean, tmp_path, output_format):
    (path := tmp_path / "known").write_text(format_motifs(clean, output_format, all_motifs=True))
    for known, motif in zip(read_known(path), clean.motifs, strict=True):
        assert known.frequencies == pytest.approx(motif.counts / motif.counts[0].sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no motif"),
        (MEME.replace("0 1 0 0\n", ""), "line 3: motif 'M1': it has 2 rows, but w= 3"),
        (MEME.replace("0 1 0 0", "0 1 0 0 0"), "four columns"),
        (MEME.replace("0 1 0 0", "0 0 0 0"), "only zeros"),
        (MEME.replace("0 1 0 0", "0 1 0 1e999"), "line 3: motif 'M1'"),
        (JASPAR.replace("8 2]", "8]"), "line 1: motif 'M1': it needs four equally long rows"),
        (">seq\nACGT\n", "four equally long rows"),
    ],
)
def test_a_bad_file_is_refused_before_the_input_is_read(find, tmp_path, text, cause):
    (path := tmp_path / "known").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        find(tmp_path / "absent.fa", known=path)


@pytest.mark.parametrize(("module", "extra"), [("memelite", "names"), ("pyjaspar", "jaspar")])
def test_a_missing_library_gives_the_install_line(inputs, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    done = bench_in_process("motif", inputs / "clean.fa", "--variant=cpu", "--known=jaspar")
    assert_refused(done, f"pip install {module}", f"`{extra}`")


def test_jaspar_itself():
    known = {motif.name: motif.frequencies for motif in read_known("JASPAR:nematodes")}
    assert len(known) > 50 and "CTCF" not in known
    assert known["daf-16"].sum(axis=1) == pytest.approx(1)
    with pytest.raises(InputError, match="choose from: vertebrates"):
        read_known("jaspar:mice")


def test_a_motif_is_named_on_either_strand_and_an_unlike_one_is_not(inputs, tmp_path):
    def entry(name, consensus):
        rows = [
            " ".join("17" if base == letter else "1" for letter in consensus) for base in "ACGT"
        ]
        return "\n".join([f">id_{name} {name}", *rows, ""])

    path, others = tmp_path / "known", entry("GATA", "AGATAAGG") + entry("KLF", "CCACACCC")
    command = ("motif", inputs / "clean.fa", "-l10", "-k1", "--variant=cpu", "--known", path)
    path.write_text(others + entry("CREB", "GGTGACGTCATC"))
    first, *rest = json.loads(bench_in_process(*command, "--format=json").stdout)["motifs"]
    assert [(match["identifier"], match["name"]) for match in first["known"]] == [
        ("id_CREB", "CREB")
    ]
    assert not any(motif["known"] for motif in rest)
    assert bench_in_process(*command).stdout.splitlines()[1].endswith("  CREB")
    assert "motif_1_CREB" in bench_in_process(*command, "--format=meme").stdout
    path.write_text(others)
    assert bench_in_process(*command).stdout.splitlines()[1].endswith("  -")


def test_the_page_in_a_browser(clean, tmp_path):
    """A probe is added that reports what was drawn. The page itself allows no script."""
    name = "<img src=x onerror=alert(1)>"
    first = dataclasses.replace(clean.motifs[0], known=(Match("M1", name, 1e-9),))
    page = format_motifs(
        dataclasses.replace(clean, motifs=(first, clean.motifs[1]), known="<b>"), "html"
    )
    assert not re.search(r"<script|https?:|url\(|@import|<link", page)
    probe = """<script>
    const sizes = (root, query) => [...root.querySelectorAll(query)].map(
        element => element.getBoundingClientRect().height);
    const [first, second] = document.querySelectorAll("section");
    document.body.textContent = JSON.stringify({
        heading: first.querySelector("h2").textContent, second: second.textContent,
        letters: sizes(first.querySelector(".logo"), "use"),
        bars: [...first.querySelectorAll("rect title")].map(title => parseInt(title.textContent)),
        injected: document.querySelectorAll("img, b").length});
    </script>"""
    path = tmp_path / "page.html"
    path.write_text(re.sub("<meta http-equiv.*", "", page).replace("</body>", f"{probe}</body>"))
    seen = json.loads(html.unescape(re.search("<body>(.*})", rendered(path))[1]))
    assert (seen["heading"], seen["injected"]) == (f"1. {first.iupac}, like {name}", 0)
    assert "Does not stand out" in seen["second"]
    assert sum(seen["bars"]) == len(first.aligned_sites) == 8
    bits = np.sum(letter_heights(first.counts))
    assert sum(seen["letters"]) == pytest.approx(48 * bits, rel=0.03)
