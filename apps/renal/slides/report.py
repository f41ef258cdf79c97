"""A biopsy's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log10

from renal.reports.pages import render
from renal.slides.pictures import Pictures
from renal.slides.tables import biopsy_rows, class_title, structure_rows
from renal.tables import Rows
from renal_core.labels import PALETTE
from renal_core.measurements import Figures
from renal_core.measurements.biopsy import ARTERY_WIDTH_UM
from renal_core.pictures import Region
from renal_scoring.regions import Proposal

_MOST_LISTED = 200


@dataclass(frozen=True)
class Offer:
    """A region to annotate, as a server's page shows it."""

    proposal: Proposal
    picture: str
    query: str


def biopsy_report(
    title: str,
    figures: Figures,
    pictures: Pictures,
    *,
    facts: Mapping[str, str] | None = None,
    warnings: Sequence[str] = (),
    links: Mapping[str, str] | None = None,
    offers: Sequence[Offer] = (),
    annotated: Mapping[str, Region] | None = None,
) -> str:
    """``annotated`` has the address and the place of each region that has been labelled."""
    rows, listed = biopsy_rows(figures), figures["structures"][:_MOST_LISTED]
    middle = [row[0] for row in rows.cells].index("Arteries and arterioles")
    scale = pictures.size[0] / pictures.region[2], pictures.size[1] / pictures.region[3]
    um = figures["um_per_px"][0] / scale[0]
    bar_um = 10 ** int(log10(pictures.size[0] * um / 3))

    def place(x: float, y: float, width: float = 0, height: float = 0) -> list[float]:
        x, y = x - pictures.region[0], y - pictures.region[1]
        return [round(n * by, 1) for n, by in zip((x, y, width, height), 2 * scale, strict=True)]

    own = {"Resolution": f"{figures['um_per_px'][0]:.4g} µm/px"}
    if "model" in figures:
        own["Made by"] = f"The model {figures['model']}, version {figures['model_version']}"
    return render(
        "biopsy.html",
        title=title,
        facts=own | dict(facts or {}),
        warnings=[*warnings, *(flag["text"] for flag in figures["flags"])],
        links=links,
        figures=figures,
        tables=[
            Rows(("Tissue and glomeruli", ""), rows.cells[:middle]),
            Rows(("Arteries, tubules and interstitium", ""), rows.cells[middle:]),
        ],
        listed=listed,
        structures=structure_rows(listed),
        pictures=pictures,
        place=place,
        um=um,
        bar_um=bar_um,
        palette=PALETTE,
        legend={class_title(name): PALETTE[name] for name in figures["assessed"]},
        offers=offers,
        annotated=annotated or {},
        artery_width_um=ARTERY_WIDTH_UM,
    )
