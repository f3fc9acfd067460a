"""The batch that `analyze --out` keeps in its folder, with a marked picture of each file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgepollen.records import Picture

from .batch import Batch, Heading
from .filling import Analysed, Filling, as_text, results_folder
from .folder import mark_again, stored_result
from .listing import FileResult
from .marking import write_pictures
from .paths import output_names


def fill_folder(
    out: Path, files: Sequence[Path], batch: Batch, heading: Heading | None = None
) -> Iterator[FileResult]:
    """Each file's result, once it is stored in `out` or recalled from there."""
    with results_folder(out) as store:
        filling = Filling(store, "batch", files, batch, files[0].absolute().parent.name)
        names, corrected = output_names(files, out), store.frames.corrected()
        known, renamed = store.taxa.known(), store.taxa.renamed()
        overruled = any(
            taxon.name in renamed or known.get(taxon.name, taxon).pollen != taxon.pollen
            for taxon in batch.analyzer.taxa
        )

        def work(path: Path) -> tuple[Analysed | None, Picture | None]:
            if filling.is_done(path) and Path(f"{names[path]}.marked.jpg").exists():
                return None, None
            finding = filling.finding(path)
            write_pictures(names[path], path, finding, batch.lens)
            return filling.analysed(path, finding), finding.view.picture

        for path, (new, overview) in batch.each(files, work):
            frame = filling.keep(path, new, as_text(os.path.relpath(names[path], out)))
            if new and (overruled or frame.frame in corrected):
                mark_again(store, frame, overview)
            yield stored_result(store, frame, path)
        filling.finish(heading)
