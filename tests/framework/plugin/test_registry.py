import pytest

from hetbench import PluginError
from hetbench.plugin.registry import load_plugin
from support import TOYS


@pytest.mark.parametrize(
    ("before", "after", "phrase"),
    [
        ("@hookimpl\ndef verify", "def verify", "lacks the hook verify"),
        ("def verify", "def verfy", "unknown hook 'verfy'"),
        ("import ctypes", "import absent", "No module named 'absent'"),
        ("    reference, one_wrong", "    one_wrong", "declares no Variant"),
    ],
)
def test_a_broken_plugin_is_named_with_its_cause(tmp_path, before, after, phrase):
    (tmp_path / "broken.py").write_text((TOYS / "faulty.py").read_text().replace(before, after))
    with pytest.raises(PluginError, match=f"broken.py.*{phrase}"):
        load_plugin(tmp_path / "broken.py")
