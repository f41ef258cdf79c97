// What floats in the headset: the frame, a line of results, and a row of buttons.

import { drawExam, grab } from "./drawing.js";

export const [WIDTH, HEIGHT] = [720, 640];
const [PICTURE_HEIGHT, BUTTONS_TOP] = [500, 570];
const DENSITY = 1.5;

export class Panel {
  canvas = Object.assign(document.createElement("canvas"), { width: WIDTH * DENSITY, height: HEIGHT * DENSITY });

  /** `lines` gives two lines of text, and `buttons` a list of { text, on, press }. */
  constructor(exam, lines, buttons) {
    Object.assign(this, { exam, lines, buttons });
  }

  /** Presses the button at a point, or returns a function that drags the handle there. */
  press([x, y], buttons = this.buttons()) {
    if (y < BUTTONS_TOP) return grab(this.exam, [x, y], WIDTH, PICTURE_HEIGHT);
    buttons[Math.floor((x / WIDTH) * buttons.length)]?.press();
    return null;
  }

  draw(pointers) {
    const context = this.canvas.getContext("2d");
    context.setTransform(DENSITY, 0, 0, DENSITY, 0, 0);
    drawExam(context, this.exam, WIDTH, PICTURE_HEIGHT);
    Object.assign(context, { fillStyle: "#18212c", textAlign: "center", textBaseline: "middle" });
    context.fillRect(0, PICTURE_HEIGHT, WIDTH, HEIGHT);
    this.lines().forEach((line, at) => {
      Object.assign(context, { font: `${at ? 16 : 24}px system-ui, sans-serif`, fillStyle: at ? "#93a1b0" : "#fff" });
      context.fillText(line, WIDTH / 2, PICTURE_HEIGHT + 22 + 30 * at, WIDTH - 20);
    });
    this.buttons().forEach(({ text, on }, at, { length }) => {
      const width = WIDTH / length;
      context.fillStyle = on ? "#1b6a98" : "#2a3644";
      context.fillRect(at * width + 4, BUTTONS_TOP + 4, width - 8, HEIGHT - BUTTONS_TOP - 10);
      Object.assign(context, { font: "600 17px system-ui, sans-serif", fillStyle: "#fff" });
      context.fillText(text, (at + 0.5) * width, (BUTTONS_TOP + HEIGHT) / 2, width - 16);
    });
    for (const [x, y] of pointers) context.fillRect(x - 3, y - 3, 6, 6);
  }
}
