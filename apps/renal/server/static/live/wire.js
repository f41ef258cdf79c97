// The live protocol: watching a room, and pushing this browser's camera to it.

const RETRY_MS = 1500;
const CAMERA_MS = 1000 / 30;

function socketTo(path) {
  const address = new URL(path, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  return Object.assign(new WebSocket(address), { binaryType: "arraybuffer" });
}

/** A shot: a frame's header, its picture, and the packet that both came in. */
export async function unpack(packet) {
  const length = new DataView(packet).getUint32(0);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(packet, 4, length)));
  const picture = await createImageBitmap(new Blob([new Uint8Array(packet, 4 + length)]));
  return { header, picture, packet };
}

export function watch(room, on) {
  const socket = socketTo(`rooms/${room}/watch?window=2`);
  let turn = Promise.resolve();
  const take = async (data) => {
    if (typeof data === "string") return on.source(JSON.parse(data).source);
    try {
      on.shot(await unpack(data));
    } finally {
      if (socket.readyState === WebSocket.OPEN) socket.send("next");
    }
  };
  socket.onmessage = ({ data }) => (turn = turn.then(() => take(data)).catch(on.problem));
  socket.onclose = ({ reason }) => {
    on.offline(reason);
    setTimeout(watch, RETRY_MS, room, on);
  };
}

/** Pushes a camera or grabber until the server ends it. Resolves once that has begun. */
export async function pushCamera(room, deviceId, onEnd) {
  const wanted = { width: { ideal: 1280 }, deviceId: deviceId ? { exact: deviceId } : undefined };
  const stream = await navigator.mediaDevices.getUserMedia({ video: wanted });
  const [track] = stream.getVideoTracks();
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  const socket = socketTo(`rooms/${room}/push?name=${encodeURIComponent(track.label.slice(0, 200))}`);
  const canvas = document.createElement("canvas");
  let encoding = false;
  const timer = setInterval(() => {
    if (encoding || socket.readyState !== WebSocket.OPEN || socket.bufferedAmount) return;
    encoding = true;
    Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    const send = (jpeg) => {
      if (jpeg && socket.readyState === WebSocket.OPEN) socket.send(jpeg);
      encoding = false;
    };
    canvas.toBlob(send, "image/jpeg", 0.9);
  }, CAMERA_MS);
  track.onended = () => socket.close();
  socket.onclose = ({ reason }) => {
    clearInterval(timer);
    track.stop();
    onEnd(reason);
  };
}
