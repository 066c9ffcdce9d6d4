"""The type of a column, which follows from the types that its values fit in each shard."""

from collections.abc import Iterable, Sequence

from tokbale.format.manifest import Manifest
from tokbale.format.values import ColumnType

# For each column that has values, the types that all of them fit. There are none after a clash.
FittingTypes = dict[str, list[ColumnType]]


def narrow(fitting: FittingTypes, column: str, types: Sequence[ColumnType]) -> bool:
    """Takes in more values of a column. False if they clash with those before."""
    fitting[column] = [each for each in fitting.get(column, types) if each in types]
    return bool(fitting[column])


def fitting_types(manifests: Iterable[Manifest]) -> FittingTypes:
    fitting: FittingTypes = {}
    for manifest in manifests:
        for shard in manifest.shards:
            for column in shard.columns or ():
                narrow(fitting, column.name, column.types)
    return fitting


def types_of(manifest: Manifest) -> dict[str, ColumnType]:
    """Each column's type, the same in all splits. One without values counts as text."""
    fitting = fitting_types([manifest])
    return {
        name: fitting[name][0] if name in fitting else "text" for name in manifest.columns or ()
    }
