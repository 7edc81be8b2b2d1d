"""Install conda-forge's micromamba into FOLDER/conda, on a machine that has only Python."""

import asyncio
import importlib
import subprocess
import sys
from pathlib import Path


async def install(folder: Path) -> None:
    rattler = importlib.import_module("rattler")
    packages = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, folder / "conda", show_progress=False)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target"]
    subprocess.run([*pip, str(folder / "python"), "py-rattler==0.30.0"], check=True)
    sys.path.insert(0, str(folder / "python"))
    asyncio.run(install(folder))
