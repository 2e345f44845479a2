import subprocess
import sys
from pathlib import Path

import pytest

from camoseg.__main__ import COMMANDS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_reachable_both_ways_and_its_help_loads_nothing_heavy(name):
    direct = [ROOT / "export" / "to_onnx.py"] if name == "export" else ["-m", COMMANDS[name][0]]
    results = [
        subprocess.run([sys.executable, "-X", "importtime", *way, "--help"], capture_output=True, text=True, check=True)
        for way in (["-m", "camoseg", name], direct)
    ]
    assert results[0].stdout == results[1].stdout
    assert results[0].stdout.startswith(f"usage: camoseg {name}")
    assert "numpy" not in results[0].stderr


def test_a_command_that_needs_the_train_extra_says_so():
    code = "import sys; sys.modules['torch'] = None; from camoseg.__main__ import main; sys.exit(main())"
    result = subprocess.run(
        [sys.executable, "-c", code, "export", "runs/mine", "--output", "m.onnx"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr == "error: camoseg export needs torch: in the checkout, run pip install '.[train]'\n"
