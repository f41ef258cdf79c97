// Augmented reality: the panel floats ahead of the wearer, and follows when they look away.

import { HEIGHT, WIDTH } from "./panel.js";

const METRES_PER_PX = 0.0008;
const DISTANCE_METRES = 0.9;
/** The panel stays put until the gaze is about 35° from it. */
const IN_VIEW_COSINE = 0.82;

const VERTEX = `#version 300 es
  uniform mat4 toClip;
  out vec2 place;
  void main() {
    place = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    gl_Position = toClip * vec4(place * vec2(${WIDTH}, ${HEIGHT}), 0, 1);
  }`;
const FRAGMENT = `#version 300 es
  precision mediump float;
  uniform sampler2D panel;
  in vec2 place;
  out vec4 colour;
  void main() { colour = vec4(texture(panel, place).rgb, 1); }`;

export const mayEnterAr = async () => Boolean(await navigator.xr?.isSessionSupported("immersive-ar").catch(() => false));

/** Resolves to the session. `changes` counts the page's changes, so that a still panel is not redrawn. */
export async function enterAr(panel, changes, changed) {
  const session = await navigator.xr.requestSession("immersive-ar");
  const gl = document.createElement("canvas").getContext("webgl2", { xrCompatible: true });
  const layer = new XRWebGLLayer(session, gl);
  session.updateRenderState({ baseLayer: layer });
  const space = await session.requestReferenceSpace("local");
  const toClip = prepare(gl);
  const drags = new Map();
  let placing, drawn;

  const pointOf = (frame, input) => {
    const ray = frame.getPose(input.targetRaySpace, space);
    return ray && placing ? hit(placing, matrixOf(ray.transform)) : null;
  };
  session.addEventListener("selectstart", ({ frame, inputSource }) => {
    const point = pointOf(frame, inputSource);
    const drag = point && panel.press(point);
    if (drag) drags.set(inputSource, drag);
  });
  session.addEventListener("selectend", ({ inputSource }) => drags.delete(inputSource) && changed());

  session.requestAnimationFrame(function render(_, frame) {
    session.requestAnimationFrame(render);
    const pose = frame.getViewerPose(space);
    if (!pose) return;
    const head = matrixOf(pose.transform);
    if (!placing || !(drags.size || isInView(placing, head))) placing = ahead(head);
    const pointers = [...session.inputSources].map((input) => [input, pointOf(frame, input)]).filter(([, point]) => point);
    for (const [input, point] of pointers) drags.get(input)?.(point);
    const wanted = `${changes()} ${pointers.map(([, point]) => point.map(Math.round))}`;
    if (wanted !== drawn) {
      drawn = wanted;
      panel.draw(pointers.map(([, point]) => point));
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, panel.canvas);
      gl.generateMipmap(gl.TEXTURE_2D);
    }
    gl.bindFramebuffer(gl.FRAMEBUFFER, layer.framebuffer);
    gl.clear(gl.COLOR_BUFFER_BIT);
    for (const view of pose.views) {
      const { x, y, width, height } = layer.getViewport(view);
      const matrix = DOMMatrix.fromFloat32Array(view.projectionMatrix).multiply(matrixOf(view.transform.inverse)).multiply(placing);
      gl.viewport(x, y, width, height);
      gl.uniformMatrix4fv(toClip, false, matrix.toFloat32Array());
      gl.drawArrays(gl.TRIANGLE_STRIP, 0, 4);
    }
  });
  return session;
}

const matrixOf = ({ matrix }) => DOMMatrix.fromFloat32Array(matrix);

/** From the panel's pixels to the room, facing the head and upright however it is tilted. */
function ahead(head) {
  const degrees = 180 / Math.PI;
  return new DOMMatrix()
    .translate(head.m41, head.m42, head.m43)
    .rotateAxisAngle(0, 1, 0, Math.atan2(head.m31, head.m33) * degrees)
    .rotateAxisAngle(1, 0, 0, -Math.atan2(head.m32, Math.hypot(head.m31, head.m33)) * degrees)
    .translate(0, 0, -DISTANCE_METRES)
    .scale(METRES_PER_PX, -METRES_PER_PX)
    .translate(-WIDTH / 2, -HEIGHT / 2);
}

function isInView(placing, head) {
  const { x, y, z } = head.inverse().multiply(placing).transformPoint({ x: WIDTH / 2, y: HEIGHT / 2 });
  return -z > IN_VIEW_COSINE * Math.hypot(x, y, z) && -z < 2 * DISTANCE_METRES;
}

/** The panel's pixel that a ray points at, or null. */
function hit(placing, ray) {
  const local = placing.inverse().multiply(ray);
  const reach = local.m43 / local.m33;
  const [x, y] = [local.m41 - reach * local.m31, local.m42 - reach * local.m32];
  return reach > 0 && x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT ? [x, y] : null;
}

function prepare(gl) {
  const program = gl.createProgram();
  for (const [kind, text] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, text);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR_MIPMAP_LINEAR);
  for (const axis of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.texParameteri(gl.TEXTURE_2D, axis, gl.CLAMP_TO_EDGE);
  gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true);
  return gl.getUniformLocation(program, "toClip");
}
