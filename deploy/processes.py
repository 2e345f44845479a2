"""Running one of the package's modules in a process of its own."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start_module(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """With both outputs piped. It runs beside the package, so that no folder of the user's can stand in for that."""
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def output_of(process: subprocess.Popen[bytes]) -> bytes:
    """What it wrote, once it has ended well. Otherwise its last message is raised."""
    with process:
        output, messages = process.communicate()
    if process.returncode:
        lines = messages.decode(errors="replace").strip().splitlines()
        raise ChildProcessError(lines[-1] if lines else f"a helper process ended with status {process.returncode}")
    return output
