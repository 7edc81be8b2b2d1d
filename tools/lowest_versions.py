"""Print the lowest version of each dependency that pyproject.toml allows, as requirements."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

# environment.yml holds these at their lowest already, and torch is gigabytes.
FROM_CONDA = {"torch", "timm"}

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for wanted in map(Requirement, project["dependencies"] + extras["research"]):
        for bound in wanted.specifier:
            if bound.operator == ">=" and wanted.name not in FROM_CONDA:
                print(f"{wanted.name}=={bound.version}")
