"""What a group of unnamed look-alikes may be, by a flowering calendar. Nothing is named by it."""

from collections.abc import Sequence
from statistics import median

from edgepollen.counting.levels import zone_name
from edgepollen.records import UNKNOWN, Taxon
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.store import Store
from edgepollen.taxa.plants import in_season, region_of


def suggested_taxa(store: Store, group: Sequence[StoredGrain]) -> list[Taxon]:
    """Up to three plants of the station's region that fit the grains' months and size."""
    unnamed = [grain for grain in group if grain.counts and grain.name in (None, UNKNOWN)]
    months = store.naming.months([grain.grain for grain in unnamed])
    if not months or not (region := region_of(zone_name(store.site.timezone) or "")):
        return []
    sizes = [grain.diameter_um for grain in unnamed if grain.diameter_um]
    return in_season(region, months, median(sizes) if sizes else None)
