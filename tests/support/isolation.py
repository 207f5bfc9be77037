"""Running one test in a Linux network namespace of its own, which holds loopback and nothing else."""

import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest

_MARK = "OUTLENS_TEST_ISOLATED"
_UNSHARE = ["unshare", "--map-root-user", "--net"]
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def is_isolated():
    return _MARK in os.environ


def rerun_isolated(request):
    """Pass, fail or skip as the test does in there."""
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no network namespace")
    command = [*_UNSHARE, sys.executable, "-m", __name__, "-q", "-rs", "-o", "addopts=", request.node.nodeid]
    run = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    if "1 passed" not in run.stdout:
        pytest.skip(run.stdout)


if __name__ == "__main__":
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.environ[_MARK] = "1"
    sys.exit(pytest.main(sys.argv[1:]))
