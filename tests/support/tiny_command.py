"""The `outlens` command with the tiny presets, for tests that need a process of its own."""

from outlens.cli import main
from tests.support.models import tiny_presets

with tiny_presets():
    main()
