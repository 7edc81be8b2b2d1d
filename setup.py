"""The metadata is in pyproject.toml. This puts the top-level configs inside the wheel."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["mask2camouflage*"]),
        "mask2camouflage.weights",
        "mask2camouflage.configs",
    ],
    package_dir={"mask2camouflage.configs": "configs"},
    package_data={
        "mask2camouflage": ["py.typed"],
        "mask2camouflage.app": ["static/*"],
        "mask2camouflage.configs": ["**/*.yaml"],
        "mask2camouflage.weights": ["*.safetensors", "TERMS.md", "scores.json"],
    },
    include_package_data=False,
)
