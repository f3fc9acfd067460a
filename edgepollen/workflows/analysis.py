"""Find and count the grains in many files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edgepollen.records import Grains, View
from edgepollen.vision.shape import with_shapes

from .batch import Batch, Heading, Observer, Options
from .listing import FileResult, found_result
from .paths import inputs


class Analysis:
    """A run of `analyze_files`. Iterating over it does the work, and gives each file's result."""

    def __init__(
        self,
        batch: Batch,
        files: list[Path],
        out: Path | None,
        heading: Heading | None,
        measure: bool,
    ) -> None:
        self.files = files
        self.taxa = batch.analyzer.taxa
        self._batch = batch
        self._out = out
        self._heading = heading
        self._measure = measure

    def _keep(self, grains: Grains, view: View) -> Grains:
        if self._measure:
            grains = with_shapes(grains, view.um_per_px, view.step)
        return replace(grains, crops=None)

    def _work(self, path: Path) -> FileResult:
        return found_result(path, self._batch.finding(path, self._keep))

    def __iter__(self) -> Iterator[FileResult]:
        if self._out:
            from .results import fill_folder

            return fill_folder(self._out, self.files, self._batch, self._heading)
        return (result for _, result in self._batch.each(self.files, self._work))


def analyze_files(
    paths: Sequence[Path | str],
    options: Options | None = None,
    *,
    out: Path | str | None = None,
    heading: Heading | None = None,
    stack: bool = False,
    measure: bool = False,
    observer: Observer | None = None,
) -> Analysis:
    """What `edgepollen analyze` does. Iterate over the result.

    Args:
        paths: Pictures, or folders of them.
        options: The models, the scale and the filter.
        out: A folder for marked pictures, grains.csv and a database that `serve` opens. Files
            that were done before are not done again, and people's corrections stay.
        heading: With `out`, the sample's id and its analyst, for the report.
        stack: The pictures of each folder are one focus stack.
        measure: Give each grain's shape. With `out`, it is always given.
        observer: Is told of progress and of bad files.
    """
    batch = Batch(options, observer)
    given = [Path(path) for path in paths]
    folder = None if out is None else Path(out)
    background = batch.options.optics.background
    files = inputs(given, folder, background, stack=stack, planes=batch.lens is not None)
    return Analysis(batch, files, folder, heading, measure)
