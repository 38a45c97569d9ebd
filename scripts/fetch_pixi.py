"""Install pixi from conda-forge into the folder given. Needs py-rattler, pixi's own installer library."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def fetch(prefix: Path) -> None:
    records = await solve(["conda-forge"], ["pixi >=0.66"], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=prefix.parent / "cache")


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]).resolve()))
