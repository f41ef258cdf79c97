// Measurements as tables. Every value goes in as text.

const SIDES = ["right", "left"];
const KIDNEY_ROWS = {
  volume_ml: "Parenchyma, mL",
  length_mm: "Length, mm",
  split_volume_percent: "Share, %",
  tumor_volume_ml: "Tumour, mL",
  cyst_volume_ml: "Cysts, mL",
};
const MR_ROWS = {
  volume_ml: "Volume, mL",
  length_mm: "Length, mm",
  split_volume_percent: "Share, %",
};

export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const figure = (value) => value?.toFixed(value && value < 1 ? 3 : 1) ?? "–";
const star = (part) => (part?.truncated ? "*" : "");

function table(head, rows) {
  const line = (tag, cells) => make("tr", ...cells.map((cell) => make(tag, cell)));
  return make("table", line("th", head), ...rows.map((row) => line("td", row)));
}

function totals({ kidneys, liver, ...figures }) {
  const cut = SIDES.map((side) => star(kidneys[side])).find(Boolean) ?? "";
  const rows = [
    [`Kidneys${cut}`, figures.total_kidney_volume_ml, figures.height_adjusted_tkv_ml_per_m],
    [`Liver${star(liver)}`, liver?.volume_ml, figures.height_adjusted_liver_ml_per_m],
  ];
  const mayo = figures.mayo_class
    ? `Mayo class ${figures.mayo_class}, if the disease is typical.`
    : `No Mayo class: ${figures.mayo_reason}.`;
  const cells = rows.map(([title, ...values]) => [title, ...values.map(figure)]);
  return [table(["Total", "mL", "mL/m"], cells), make("div", mayo)];
}

export function measurementTables(figures) {
  const { kidneys, liver, lesions = [], flags } = figures;
  const onMr = "liver" in figures;
  const kidneyRows = Object.entries(onMr ? MR_ROWS : KIDNEY_ROWS).map(([field, title]) => [
    title,
    ...SIDES.map((side) => figure(kidneys[side]?.[field])),
  ]);
  const lesionRows = lesions.map((lesion) => [
    `${lesion.kind === "tumor" ? "Tumour" : "Cyst"}, ${lesion.side ?? "no side"}${star(lesion)}`,
    figure(lesion.volume_ml),
    figure(lesion.diameter_mm),
    lesion.nephrometry?.total ?? "–",
  ]);
  const parts = [
    table(["Kidney", `Right${star(kidneys.right)}`, `Left${star(kidneys.left)}`], kidneyRows),
  ];
  if (onMr) parts.push(...totals(figures));
  if (lesions.length) parts.push(table(["Lesion", "mL", "mm", "RENAL"], lesionRows));
  if ([...Object.values(kidneys), liver, ...lesions].some(star)) {
    parts.push(make("small", "* Cut by the scan's edge, so too small."));
  }
  return [...parts, ...flags.map(({ text }) => make("p", text))];
}
