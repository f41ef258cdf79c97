// Clicks and the uncertainty map, drawn on a canvas over each view, apart from the label.

const DOUBT_COLOUR = [255, 235, 0];

/** Draws `clicks` and, unless it is null, the volume `doubt` on the slice that a view shows. */
export function drawOverlay(views, viewport, clicks, doubt) {
  const { element } = viewport;
  const canvas = element.querySelector(".renal-overlay") ?? newCanvas(element);
  Object.assign(canvas, { width: element.clientWidth, height: element.clientHeight });
  const pen = canvas.getContext("2d");
  const slice = views.sliceOf(viewport);
  const onCanvas = (ijk) => viewport.worldToCanvas(views.toWorld(ijk));
  if (doubt?.shape[slice.axis] > slice.index && slice.index >= 0)
    drawDoubt(pen, doubt, slice, onCanvas);
  for (const { ijk, adds } of clicks) {
    if (ijk[slice.axis] === slice.index) drawClick(pen, onCanvas(ijk), adds);
  }
}

function newCanvas(element) {
  const canvas = Object.assign(document.createElement("canvas"), { className: "renal-overlay" });
  return element.querySelector(".viewport-element").appendChild(canvas);
}

function drawDoubt(pen, { shape, slices }, { axis, index }, onCanvas) {
  const [across, down] = [0, 1, 2].filter((other) => other !== axis);
  const picture = new ImageData(shape[across], shape[down]);
  const ijk = [index, index, index];
  for (let y = 0, at = 0; y < picture.height; y++) {
    for (let x = 0; x < picture.width; x++, at += 4) {
      ijk[across] = x;
      ijk[down] = y;
      const value = slices[ijk[2]][ijk[1] * shape[0] + ijk[0]];
      if (value) picture.data.set([...DOUBT_COLOUR, 0.55 * value], at);
    }
  }
  const sheet = new OffscreenCanvas(picture.width, picture.height);
  sheet.getContext("2d").putImageData(picture, 0, 0);
  const place = (x, y) => onCanvas(ijk.with(across, x - 0.5).with(down, y - 0.5));
  const [corner, right, below] = [place(0, 0), place(1, 0), place(0, 1)];
  const fromCorner = (point) => [point[0] - corner[0], point[1] - corner[1]];
  pen.setTransform(...fromCorner(right), ...fromCorner(below), ...corner);
  pen.drawImage(sheet, 0, 0);
  pen.resetTransform();
}

function drawClick(pen, [x, y], adds) {
  pen.fillStyle = adds ? "#1a9850" : "#d73027";
  pen.beginPath();
  pen.arc(x, y, 6, 0, 2 * Math.PI);
  pen.fill();
  pen.fillStyle = "white";
  pen.fillRect(x - 4, y - 1, 8, 2);
  if (adds) pen.fillRect(x - 1, y - 4, 2, 8);
}
