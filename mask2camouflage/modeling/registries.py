"""Where a config's names of parts are looked up. docs/extending.md says what each part is given."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from ..errors import InputError

Builder = Callable[..., Any]
Registered = TypeVar("Registered", bound=Builder)


class Registry:
    """Classes or functions by name, used like Detectron2's registries, which prediction lacks.

    `key` is the config key that chooses among them.
    """

    def __init__(self, key: str) -> None:
        self.key = key
        self._builders: dict[str, Builder] = {}
        self._other_sources: list[Callable[[str], Builder | None]] = []

    @overload
    def register(self, builder: Registered, *, name: str = "") -> Registered: ...

    @overload
    def register(self, *, name: str = "") -> Callable[[Registered], Registered]: ...

    def register(self, builder: Builder | None = None, *, name: str = "") -> Any:
        """Call it on `builder`, or use it as a decorator. `name` defaults to the builder's."""
        if builder is None:
            return lambda decorated: self.register(decorated, name=name)
        name = name or builder.__name__
        if name in self._builders:
            raise InputError(f"{name!r} is already registered for {self.key}; choose another name")
        self._builders[name] = builder
        return builder

    def also_search(self, source: Callable[[str], Builder | None]) -> None:
        """Ask `source` for the names that are not registered here."""
        self._other_sources.append(source)

    def find(self, name: str) -> Builder | None:
        found = (source(name) for source in self._other_sources)
        return self._builders.get(name) or next(filter(None, found), None)

    def get(self, name: str) -> Builder:
        if (builder := self.find(name)) is None:
            raise InputError(
                f"{self.key} is {name!r}, which is not registered. Choose from {', '.join(self)}; "
                "or import the module that registers it, on a command line with --import MODULE"
            )
        return builder

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)


# Each comment gives a builder's arguments and its result. `levels` maps names to `Level`s.
# cfg -> Trunk. Any other name is looked up in timm.
TRUNKS = Registry("MODEL.TRUNK.NAME")
# cfg, level, the views' names -> a module from `Views` to one map of `out_channels`
FUSIONS = Registry("MODEL.VIEWS.FUSION")
# cfg, levels -> PixelDecoder
PIXEL_DECODERS = Registry("MODEL.MASK2CAMOUFLAGE.PIXEL_DECODER")
# cfg, the pixel decoder's number of levels -> a module that is called as `QueryDecoder` is
QUERY_DECODERS = Registry("MODEL.MASK2CAMOUFLAGE.QUERY_DECODER")
# cfg, levels -> a module from the levels' maps and the images to `Outputs`
HEADS = Registry("MODEL.SEM_SEG_HEAD.NAME")

# Users add to these two through Detectron2's registries, which training reads.
BACKBONES = Registry("MODEL.BACKBONE.NAME")  # cfg -> a module with `output_shape`
NETWORKS = Registry("MODEL.META_ARCHITECTURE")  # cfg -> Network

PART_REGISTRIES = (TRUNKS, FUSIONS, PIXEL_DECODERS, QUERY_DECODERS, HEADS, BACKBONES)
