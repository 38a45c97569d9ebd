"""Install pixi from conda-forge into the folder given. Needs py-rattler, pixi's own installer library."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def fetch(prefix: Path) -> None:
    records = await solve(["conda-forge"], ["pixi >=0.66"], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=prefix.parent / "cache")


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]).resolve()))
    # Rattler's threads may outlive the work, and one that touches an interpreter that is shutting down aborts
    # the process. So leave without shutting it down. A failure has raised by now, and exits as usual.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
