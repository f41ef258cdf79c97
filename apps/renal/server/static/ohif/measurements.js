// Measurements as tables. Every value goes in as text.

const SIDES = ["right", "left"];
const KIDNEY_ROWS = {
  volume_ml: "Parenchyma, mL",
  length_mm: "Length, mm",
  split_volume_percent: "Share, %",
  tumor_volume_ml: "Tumour, mL",
  cyst_volume_ml: "Cysts, mL",
};

export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const figure = (value) => value?.toFixed(1) ?? "–";
const star = (part) => (part?.truncated ? "*" : "");

function table(head, rows) {
  const line = (tag, cells) => make("tr", ...cells.map((cell) => make(tag, cell)));
  return make("table", line("th", head), ...rows.map((row) => line("td", row)));
}

export function measurementTables({ kidneys, lesions, flags }) {
  const kidneyRows = Object.entries(KIDNEY_ROWS).map(([field, title]) => [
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
  if (lesions.length) parts.push(table(["Lesion", "mL", "mm", "RENAL"], lesionRows));
  if ([...Object.values(kidneys), ...lesions].some(star)) {
    parts.push(make("small", "* Cut by the scan's edge, so too small."));
  }
  return [...parts, ...flags.map(({ text }) => make("p", text))];
}
