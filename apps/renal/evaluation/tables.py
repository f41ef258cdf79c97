"""An evaluation as tables of text, for the terminal and for the report."""

from typing import Any

from renal.evaluation.quantities import title_of
from renal.tables import Rows, by_row, cell

type Result = dict[str, Any]

_REGIONS = {
    "kidney_right": "Right kidney",
    "kidney_left": "Left kidney",
    "kidney_and_masses": "Kidneys and masses",
    "kidneys": "Both kidneys",
    "masses": "Masses",
    "tumor": "Tumour",
}
_METRICS = {
    "Cases": "{dice_n}",
    "Dice, mean": "{dice_mean:.3f}",
    "Dice, SD": "{dice_sd:.3f}",
    "Dice, median": "{dice_median:.3f}",
    "Dice where present": "{dice_where_present_mean:.3f}",
    "Jaccard": "{jaccard_mean:.3f}",
    "Sensitivity": "{sensitivity_mean:.3f}",
    "Precision": "{precision_mean:.3f}",
    "Surface Dice": "{surface_dice_mean:.3f}",
    "Mean distance, mm": "{mean_surface_distance_mm_mean:.2f}",
    "Hausdorff 95, mm": "{hausdorff95_mm_mean:.1f}",
    "Hausdorff, mm": "{hausdorff_mm_mean:.1f}",
}
ERRORS = {
    "n": "{n}",
    "Bias ± SD": "{bland_altman_bias:+.3g} ± {bland_altman_sd:.3g}",
    "In %": "{bland_altman_percent_bias:+.1f} ± {bland_altman_percent_sd:.1f}",
    "Mean error": "{mean_absolute_error:.3g}",
    "Mean error, %": "{mean_absolute_percent_error:.1f}",
    "P5": "{within_5_percent:.0%}",
    "P10": "{within_10_percent:.0%}",
}
RELIABILITY = {
    "ICC(2,1)": "{icc_2_1_value:.3f}",
    "95 % CI": "{icc_2_1_ci95_low:.3f} to {icc_2_1_ci95_high:.3f}",
    "Band": "{icc_2_1_band}",
    "ICC(3,1)": "{icc_3_1_value:.3f}",
    "Its 95 % CI": "{icc_3_1_ci95_low:.3f} to {icc_3_1_ci95_high:.3f}",
    "Pearson r": "{pearson_r:.3f}",
    "t test, p": "{paired_t_p:.2g}",
    "Wilcoxon, p": "{wilcoxon_p:.2g}",
}
BRIEF = {
    name: (ERRORS | RELIABILITY)[name] for name in ("n", "Bias ± SD", "Mean error, %", "ICC(2,1)")
}
BRIEF_FOR_MR = {
    name: (ERRORS | RELIABILITY)[name]
    for name in ("n", "Bias ± SD", "In %", "P5", "P10", "ICC(2,1)")
}
_LISTS = {
    "only_predicted": "Without a reference, so left out",
    "only_reference": "Without a prediction, so left out",
    "empty_predicted": "Empty prediction",
    "empty_reference": "Empty reference",
    "kidney_only_predicted": "Kidney only in the prediction, so not in the size statistics",
    "kidney_only_reference": "Kidney only in the reference, so not in the size statistics",
    "liver_only_predicted": "Liver only in the prediction, so not in the size statistics",
    "liver_only_reference": "Liver only in the reference, so not in the size statistics",
    "truncated": "Cut off by the scan, so not in the size statistics",
    "not_in_patient_table": "Not in the patient table",
    "not_drawn": "Not scored, as one side has no class for them",
}


def listed(result: Result) -> dict[str, list[str]]:
    """The cases and classes that need a word, under the reason."""
    titles = _LISTS | ({"truncated": "Cut off by the scan"} if result["include_truncated"] else {})
    lists = result["listed"] | {"not_drawn": result["not_drawn"]}
    return {title: names for key, title in titles.items() if (names := lists.get(key))}


def region_rows(result: Result) -> Rows:
    regions = _scored(result)
    return by_row(("", *map(_title, regions)), _METRICS, [*map(_flat, regions.values())])


def agreement_rows(result: Result, columns: dict[str, str]) -> Rows:
    cells = [
        [
            ", ".join(title_of(name, result["modality"])),
            *(cell(text, _flat(figures)) for text in columns.values()),
        ]
        for name, figures in result["agreement"].items()
    ]
    return Rows(("", *columns), cells)


def detection_rows(result: Result) -> Rows:
    patterns = ("{diameter_mm}", "{found}", "{missed}", "{false}", "{sensitivity:.0%}")
    cells = [
        ["Tumour" if row["kind"] == "tumor" else "Cyst", *(cell(text, row) for text in patterns)]
        for row in result["detection"]
    ]
    return Rows(
        ("Lesion", "Diameter, mm", "Found", "Missed", "False", "Sensitivity"), cells, left=2
    )


def ellipsoid_rows(result: Result) -> Rows:
    patterns = {"Kidneys": "{n}", "Mean, %": "{mean:+.1f}", "SD, %": "{sd:.1f}"}
    return by_row(
        ("", "Predicted", "Reference"), patterns, [*result["ellipsoid_error_percent"].values()]
    )


def mayo_rows(result: Result) -> Rows:
    counts = result["mayo"]["counts"]
    cells = [[f"Reference {name}", *map(str, row.values())] for name, row in counts.items()]
    return Rows(("Predicted", *counts), cells)


def case_rows(result: Result) -> Rows:
    """Each case's Dice, the lowest for the kidneys first, or on tiles the lowest sum."""
    regions = _scored(result)
    leading = regions.keys() & {"kidney_and_masses", "kidneys", "kidney"} or regions.keys()
    cases = sorted(result["cases"], key=lambda x: sum(x["regions"][r]["dice"] for r in leading))
    cells = [
        [
            case["id"],
            *(
                cell("{dice:.3f}", None if x["empty"] == "both" else x)
                for x in map(case["regions"].get, regions)
            ),
        ]
        for case in cases
    ]
    return Rows(("Case", *map(_title, regions)), cells)


def _scored(result: Result) -> dict[str, Any]:
    return {name: region for name, region in result["regions"].items() if region["dice"]["n"]}


def _title(region: str) -> str:
    return _REGIONS.get(region) or region.replace("_", " ").capitalize()


def _flat(figures: dict[str, Any]) -> dict[str, Any]:
    return figures | {
        f"{name}_{key}": value
        for name, inner in figures.items()
        if isinstance(inner, dict)
        for key, value in inner.items()
    }
