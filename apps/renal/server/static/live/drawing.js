// Draws a reading into a box of any canvas: the page's, a thumbnail's or the headset's.

import { callipersOf, DIMENSIONS, lengthText, scaleOf } from "./exam.js";

const OUTLINES = { kidney: "#3ddc97", central_complex: "#56b4e9" };
const CALLIPERS = ["#ffc857", "#ff9ad5"];
const GRAB_PX = 36;

/** Where a frame lies in a box: its true shape, as large as fits. */
export class Fit {
  constructor({ header: { size, mm_per_px } }, width, height) {
    const [down, across] = mm_per_px ?? [1, 1];
    const zoom = Math.min(width / (size[0] * across), height / (size[1] * down));
    this.step = [zoom * across, zoom * down];
    this.size = size.map((count, axis) => count * this.step[axis]);
    this.corner = [(width - this.size[0]) / 2, (height - this.size[1]) / 2];
  }

  toBox = (point) => point.map((value, axis) => this.corner[axis] + (value + 0.5) * this.step[axis]);
  toFrame = (point) => point.map((value, axis) => (value - this.corner[axis]) / this.step[axis] - 0.5);
}

/** Picks the handle near a point of the box, and returns a function that drags it, or null. */
export function grab(exam, point, width, height) {
  if (!exam.frozen) return null;
  const fit = new Fit(exam.frozen.shot, width, height);
  const offsets = exam.handles.map((handle) => fit.toBox(handle).map((value, axis) => value - point[axis]));
  const distances = offsets.map((offset) => Math.hypot(...offset));
  const nearest = distances.indexOf(Math.min(...distances));
  if (distances[nearest] > GRAB_PX) return null;
  exam.picked = nearest;
  // The handle keeps its offset, so that a finger need not cover it.
  return (to) => exam.moveHandle(fit.toFrame(to.map((value, axis) => value + offsets[nearest][axis])));
}

export function drawExam(context, exam, width, height) {
  const { reading, ruler, handles, picked } = exam;
  context.clearRect(0, 0, width, height);
  if (!reading) return;
  const fit = drawReading(context, reading, width, height);
  const scale = scaleOf(reading);
  if (ruler) drawCalliper(context, ruler.map(fit.toBox), "#fff");
  callipersOf(reading).forEach((ends, at) => {
    const [start, end] = ends.map(fit.toBox);
    // Beyond its end, so that it hides none of the kidney.
    const [x, y] = Math.abs(end[0] - start[0]) > Math.abs(end[1] - start[1]) ? [end[0] + 26, end[1]] : [end[0] - 36, end[1] + 32];
    const text = `${DIMENSIONS[reading.view][at][0].toUpperCase()} ${lengthText(ends, scale)}`;
    drawText(context, text, [Math.min(x, width - 100), Math.min(y, height - 14)], CALLIPERS[at]);
  });
  handles.forEach((handle, at) => {
    Object.assign(context, { strokeStyle: at === picked ? "#fff" : "#ffffff70", lineWidth: 1.5 });
    context.beginPath();
    context.arc(...fit.toBox(handle), 15, 0, 2 * Math.PI);
    context.stroke();
  });
  notesOn(exam).forEach(([text, colour], line) => drawText(context, text, [12, 22 + 24 * line], colour));
}

export function drawReading(context, reading, width, height) {
  const fit = new Fit(reading.shot, width, height);
  context.drawImage(reading.shot.picture, ...fit.corner, ...fit.size);
  for (const [name, colour] of Object.entries(OUTLINES)) {
    Object.assign(context, { strokeStyle: colour, lineWidth: 2, lineJoin: "round" });
    for (const polygon of reading.shot.header.outlines[name]) {
      context.beginPath();
      for (const point of polygon) context.lineTo(...fit.toBox(point));
      context.closePath();
      context.stroke();
    }
  }
  callipersOf(reading).forEach((ends, at) => drawCalliper(context, ends.map(fit.toBox), CALLIPERS[at]));
  return fit;
}

function notesOn(exam) {
  const { reading } = exam;
  const { kidney } = reading.shot.header;
  const scale = scaleOf(reading);
  const noScale = exam.scaleIsStale ? "The depth scale has changed: set the scale again" : "No scale, so no millimetres";
  return [
    scale ? [`${scale[0].toFixed(3)} mm/px, ${reading.userScale ? "set by hand" : "from the source"}`, "#c3cdd8"] : [noScale, CALLIPERS[0]],
    !kidney && ["No kidney found", "#c3cdd8"],
    kidney?.truncated && ["The kidney reaches the edge of the picture", CALLIPERS[0]],
  ].filter(Boolean);
}

function drawCalliper(context, ends, colour) {
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
  context.setLineDash([6, 5]);
  context.stroke(new Path2D(`M${ends[0]}L${ends[1]}`));
  context.setLineDash([]);
  context.lineWidth = 2;
  for (const end of ends) context.stroke(new Path2D(`M${end}m-8 0h16m-8 -8v16`));
}

function drawText(context, text, [x, y], colour) {
  Object.assign(context, { font: "600 14px system-ui, sans-serif", textAlign: "left", textBaseline: "middle", fillStyle: "#000000b0" });
  context.beginPath();
  context.roundRect(x - 5, y - 11, context.measureText(text).width + 10, 21, 5);
  context.fill();
  context.fillStyle = colour;
  context.fillText(text, x, y);
}
