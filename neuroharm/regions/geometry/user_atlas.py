"""An atlas of the user's own: an image of labels, and a table that names them."""

import csv
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from neuroharm.errors import DataError, NoInputError, listing
from neuroharm.regions.geometry.volumes import LabelVolume
from neuroharm.regions.names import describe_regions, key_of
from neuroharm.regions.region import Region

_NUMBER_COLUMNS = ("index", "id", "label", "value", "number")
_NAME_COLUMNS = ("name", "label_name", "region", "structure", "label")
# A look-up table's line: a number, a name, and perhaps colours or a code.
_LOOKUP_LINE = re.compile(r"\s*(\d+)[\s,;]+([^\t,;]+?)(?:(?: +\d+){3,}| +\d{4,}|\s*[\t,;].*)?\s*")


@dataclass(frozen=True)
class UserAtlas:
    """``labels`` is a TSV or CSV with ``index`` and ``name`` columns, or a FreeSurfer-style look-up table.

    ``background`` is an anatomical image in the same space. Without one, maps lie on the atlas's silhouette.
    """

    image: Path
    labels: Path
    background: Path | None = None

    @property
    def volume(self) -> LabelVolume:
        return self._contents[0]

    def numbers_of(self, regions: Iterable[Region]) -> list[tuple[int, ...]]:
        """Each region's labels in the image. Case, punctuation and a measure's suffix need not match."""
        by_name = self._contents[1]
        return [next((by_name[key] for key in _keys(region) if key in by_name), ()) for region in regions]

    def check(self, regions: Iterable[Region]) -> None:
        """Fail now, rather than after a long run, if the files are unusable or name none of ``regions``."""
        regions = tuple(regions)
        if self.background:
            _image(self.background, "--atlas-background")
        if not any(self.numbers_of(regions)):
            raise DataError(
                f"{self.labels} names none of the study's regions ({listing(r.name for r in regions)}) with "
                f"a label that occurs in {self.image}. Its names must be the names of the measures' columns."
            )

    @property
    def _contents(self) -> tuple[LabelVolume, Mapping[str, tuple[int, ...]]]:
        files = [Path(path) for path in (self.image, self.labels, self.background) if path]
        if absent := [path for path in files if not path.is_file()]:
            raise NoInputError(f"The atlas file {absent[0]} does not exist.")
        return _read(self, tuple(path.stat().st_mtime_ns for path in files))


@lru_cache(maxsize=2)
def _read(atlas: UserAtlas, _changed: tuple[int, ...]) -> tuple[LabelVolume, Mapping[str, tuple[int, ...]]]:
    from nibabel import Nifti1Image

    image = _image(atlas.image, "--atlas-image")
    data = np.nan_to_num(np.asarray(image.dataobj))
    present = np.unique(data)
    if present[0] < 0 or not np.array_equal(present, present.round()):
        raise DataError(
            f"{atlas.image} holds fractions or negative numbers, so it is not an image of labels. "
            "If it was resampled, do that again with nearest-neighbour interpolation."
        )
    # Labels are renumbered by rank, since some atlases count in hundreds of millions.
    present = np.union1d(present, [0])
    ranks = np.searchsorted(present, data).astype(np.min_scalar_type(len(present)), order="F")
    rank_of = {int(number): rank for rank, number in enumerate(present.tolist()) if rank}

    exact: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for number, name in read_label_table(Path(atlas.labels)):
        if number in rank_of:
            exact[name] += (rank_of[number],)
    claims = defaultdict(set)
    for name, region in zip(exact, describe_regions(exact), strict=True):
        for key in {key_of(name), *_keys(region)}:
            claims[key].add(exact[name])
    unambiguous = {key: found.pop() for key, found in claims.items() if len(found) == 1}

    named = re.search(r"(?:tpl|space)-([A-Za-z0-9]+)", Path(atlas.image).name)
    background = partial(_image, atlas.background, "--atlas-background") if atlas.background else None
    volume = LabelVolume.of(Nifti1Image(ranks, image.affine), named[1] if named else "custom", background)
    return volume, unambiguous | exact


def read_label_table(path: Path) -> list[tuple[int, str]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    entries = []
    if lines and _LOOKUP_LINE.fullmatch(lines[0]):
        for line in lines:
            match = _LOOKUP_LINE.fullmatch(line)
            entries.append((line, match[1], match[2]) if match else (line, "", ""))
    elif lines:
        delimiter = next((mark for mark in "\t,;" if mark in lines[0]), " ")
        rows = csv.DictReader([lines[0].lower(), *lines[1:]], delimiter=delimiter, restval="")
        header = rows.fieldnames or ()
        number = next((column for column in _NUMBER_COLUMNS if column in header), None)
        name = next((column for column in _NAME_COLUMNS if column in header and column != number), None)
        if number and name:
            entries = [(line, row[number], row[name]) for line, row in zip(lines[1:], rows, strict=False)]
    advice = "Give a table with the columns index and name, or lines such as '17 Left-Hippocampus'."
    if not entries:
        raise DataError(f"{path} is not a table of labels. {advice}")
    if unreadable := [line for line, number, _ in entries if not number.strip().isdecimal()]:
        raise DataError(f"{path} has a line without a label's number and name: {unreadable[0]!r}. {advice}")
    return [(int(number), name.strip()) for _, number, name in entries]


def _image(path: Path, option: str) -> Any:
    import nibabel
    from nibabel.filebasedimages import ImageFileError

    try:
        image = nibabel.squeeze_image(nibabel.load(path))
        np.asarray(image.dataobj)
    except (ImageFileError, OSError, EOFError, ValueError, AttributeError, zlib.error) as error:
        raise DataError(f"{path} is not a readable volume ({error}). Give {option} a NIfTI file.") from error
    if image.ndim != 3:
        raise DataError(f"{path} has shape {image.shape}, and {option} needs one 3-D volume.")
    return image


def _keys(region: Region) -> tuple[str, ...]:
    """What a region may be called in the table, the most literal first."""
    bare = re.sub(r"[-_. ](volume|thickness|area)$", "", region.name)
    parts = f"{region.hemisphere}|{region.atlas == 'wmparc'}|{key_of(region.structure)}"
    return region.name, key_of(region.name), key_of(bare), parts
