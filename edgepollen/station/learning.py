"""From the grains that people have named to a pack at work."""

from collections import Counter

import msgspec

from edgepollen.errors import SettingError
from edgepollen.records import Taxon
from edgepollen.storage.corrections import Corrections
from edgepollen.storage.database import Database
from edgepollen.storage.gallery import Gallery
from edgepollen.storage.logbook import Logbook
from edgepollen.taxa.namer import is_classifier, pack_path
from edgepollen.taxa.pack import Example, load_pack, save_pack
from edgepollen.taxa.teaching import FEWEST_EXAMPLES, REVIEWED, Report, teach
from edgepollen.vision.backbone import Backbone

from .upkeep import Taught

_MOST_OF_A_TAXON = 400  # the newest


def teach_from_labels(database: Database, *, replace: bool = False) -> tuple[Report, list[str]]:
    """Adds them to the examples of the configured pack. Returns the taxa left out, too.

    Each teaching writes a new file, so that none that a user has shared or kept is overwritten.
    """
    logbook, gallery, taxa = Logbook(database), Gallery(database), Corrections(database).taxa()
    site, examples = logbook.site, list[Example]()
    if site.pack:
        path = pack_path(site.pack)
        examples += () if is_classifier(path) else load_pack(path, examples=True).examples
        if not examples and not replace:
            raise SettingError(
                f"{path.name} keeps no examples, so the new pack would know only the taxa named"
                " here. Tick the box to accept that."
            )
    for (label,) in database.rows("SELECT DISTINCT label FROM grains WHERE label IS NOT NULL"):
        for grain in gallery.grains(
            "WHERE label = ? AND crop IS NOT NULL ORDER BY grain DESC LIMIT ?",
            label,
            _MOST_OF_A_TAXON,
        ):
            examples.append(
                Example(label, f"{REVIEWED}{grain['grain']}", grain["diameter_um"], grain["crop"])
            )
    counts = Counter(
        example.taxon for example in {example.jpeg: example for example in examples}.values()
    )
    few = sorted(name for name, count in counts.items() if count < FEWEST_EXAMPLES)
    if not any(
        count >= FEWEST_EXAMPLES and taxa.get(name, Taxon(name)).pollen
        for name, count in counts.items()
    ):
        raise SettingError(f"Name at least {FEWEST_EXAMPLES} grains of one plant first.")
    pack, report = teach(
        [example for example in examples if example.taxon not in few], taxa, Backbone(site.mode)
    )
    file = f"packs/{pack.id}.pack"
    save_pack(pack, database.folder / file)
    with database.transaction():
        database.set_note("taught", Taught(file, site.pack))
        logbook.set_site(msgspec.structs.replace(site, taxa=pack.taxa))
    return report, few
