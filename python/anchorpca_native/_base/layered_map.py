"""An immutable mapping from which a copy with a few changes is cheap to make."""

from collections.abc import Iterator, Mapping

# A layer is merged into the one below unless that is larger than both of these bounds.
_MIN_LAYER_SIZE = 64
_MIN_SIZE_RATIO = 4


class LayeredMap[Key, Value](Mapping[Key, Value]):
    """A stack of dicts that are never modified, in which later entries replace earlier ones.

    The sizes of the layers decrease geometrically, as in a log-structured merge tree, so a lookup
    and the amortised cost of adding one entry are logarithmic. Keys keep their insertion order.
    """

    __slots__ = ("_layers",)

    def __init__(self, *layers: dict[Key, Value]) -> None:
        self._layers = layers

    def merge(self, changes: dict[Key, Value]) -> LayeredMap[Key, Value]:
        """Return this mapping with `changes`, which the caller must not modify afterwards."""
        layers = list(self._layers)
        while layers and len(layers[-1]) <= max(_MIN_LAYER_SIZE, _MIN_SIZE_RATIO * len(changes)):
            changes = layers.pop() | changes
        return LayeredMap(*layers, changes)

    def to_dict(self) -> dict[Key, Value]:
        """Return all entries in a new dict."""
        entries: dict[Key, Value] = {}
        for layer in self._layers:
            entries |= layer
        return entries

    def get_any_value(self) -> Value | None:
        """Return one value that is or was in the mapping, or None if it is empty."""
        for layer in self._layers:
            for value in layer.values():
                return value
        return None

    def __getitem__(self, key: Key) -> Value:
        for layer in reversed(self._layers):
            if key in layer:
                return layer[key]
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return any(key in layer for layer in self._layers)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self._layers[0] if len(self._layers) == 1 else self.to_dict())
