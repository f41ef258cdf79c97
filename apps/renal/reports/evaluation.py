"""The report of an evaluation, with a correlation and a Bland-Altman plot of each quantity."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renal.evaluation import tables
from renal.evaluation.quantities import title_of
from renal.reports import pages
from renal_core.volume import Array

#: The plot of both sides together shows these.
_NOT_PLOTTED = ("right_volume_ml", "left_volume_ml")
_DOTS: dict[str, Any] = {"s": 16, "color": "#0072b2", "alpha": 0.7, "linewidths": 0, "zorder": 3}


def evaluation_report(result: dict[str, Any]) -> str:
    warnings = [
        f"{title} ({len(names)}): {', '.join(names)}"
        for title, names in tables.listed(result).items()
    ]
    warnings += [f"{x['id']} was not compared: {x['error']}" for x in result["listed"]["failed"]]
    if result["lesions_count_as_kidney"]:
        warnings.append("One coding has no lesions, so on both sides they count as kidney.")
    return pages.render(
        "evaluation.html",
        title=f"{len(result['cases'])} case{'s' * (len(result['cases']) != 1)} compared",
        facts={"Predicted": result["predicted"], "Reference": result["reference"]},
        warnings=warnings,
        result=result,
        tables=tables,
        plots={
            title: _plots(figures, unit)
            for name, figures in result["agreement"].items()
            for title, unit in [title_of(name, result["modality"])]
            if name not in _NOT_PLOTTED
        },
    )


def _plots(figures: dict[str, Any], unit: str) -> str:
    predicted, reference = np.array([pair[1:] for pair in figures["pairs"]], float).T
    figure = Figure(figsize=(9, 2.9))
    figure.subplots_adjust(left=0.08, right=0.87, bottom=0.17, top=0.96, wspace=0.26)
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    _correlation(left, predicted, reference, figures["pearson_r"])
    left.set(xlabel=f"Reference, {unit}", ylabel=f"Predicted, {unit}")
    _bland_altman(right, predicted, reference, figures["bland_altman"])
    right.set(xlabel=f"Mean of both, {unit}", ylabel=f"Difference, {unit}")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return pages.data_url(file.getvalue(), "svg+xml")


def _correlation(axes: Axes, predicted: Array, reference: Array, r: float | None) -> None:
    ends = [min(predicted.min(), reference.min()), max(predicted.max(), reference.max())]
    axes.plot(ends, ends, color="0.6", linewidth=1)
    axes.scatter(reference, predicted, **_DOTS)
    text = f"n = {len(predicted)}" + ("" if r is None else f", r = {r:.3f}")
    axes.text(0.04, 0.93, text, transform=axes.transAxes)


def _bland_altman(axes: Axes, predicted: Array, reference: Array, lines: dict[str, Any]) -> None:
    axes.scatter((predicted + reference) / 2, predicted - reference, **_DOTS)
    axes.axhline(0, color="0.85", linewidth=1)
    for key, name in (("bias", "bias"), ("limit_low", "limit"), ("limit_high", "limit")):
        if key == "bias" or lines["sd"]:
            axes.axhline(
                lines[key], color="0.3", linewidth=1, linestyle="-" if key == "bias" else "--"
            )
            text = f"{name} {lines[key]:+.3g}"
            axes.text(1.01, lines[key], text, va="center", transform=axes.get_yaxis_transform())
