// The room that this page watches: its source, and going through a clip that has been played.

import { $, ask, complain, say } from "./common.js";
import { pushCamera, unpack, watch } from "./wire.js";

/** A running source that has sent nothing for this long is not shown as live. */
const SILENT_MS = 2000;

export class Room {
  source = null;
  online = false;
  replaying = false;
  #lastShot = 0;
  #seeks = 0;

  constructor(name, exam, changed) {
    Object.assign(this, { name, exam, changed });
    watch(name, {
      source: (source) => this.#follow(source),
      shot: (shot) => {
        this.#lastShot = performance.now();
        exam.show(shot);
        changed();
      },
      offline: (reason) => {
        this.online = false;
        if (reason) say(reason, { problem: true });
        changed();
      },
      problem: complain,
    });
  }

  get clip() {
    return this.source?.clip;
  }

  get status() {
    if (!this.online) return "Offline";
    if (this.exam.frozen) return "Frozen";
    if (!this.source) return "Waiting";
    if (!this.source.running) return this.replaying ? "Playing" : "Ended";
    if (this.source.kind === "clip") return "Playing";
    return performance.now() - this.#lastShot < SILENT_MS ? "Live" : "No signal";
  }

  /** Freezes on a frame of the clip, for this viewer only. */
  async seek(frame) {
    this.replaying = false;
    const shot = await this.#fetch(Math.min(Math.max(frame, 0), this.clip.frames - 1));
    if (shot) this.exam.freeze(shot);
    this.changed();
  }

  async replay() {
    this.replaying = true;
    for (let frame = 0; frame < this.clip.frames; frame++) {
      const pause = new Promise((done) => setTimeout(done, 1000 * this.clip.frame_seconds));
      const shot = await this.#fetch(frame);
      if (shot) this.exam.show(shot);
      this.changed();
      await pause;
      if (!shot || !this.replaying || this.exam.frozen) return;
    }
    await this.seek(this.clip.best_frame ?? 0);
  }

  async start(kind, options) {
    this.exam.thaw();
    await ask(`rooms/${this.name}/${kind}`, { method: "POST", ...options });
  }

  stop() {
    return ask(`rooms/${this.name}/source`, { method: "DELETE" });
  }

  async camera(deviceId) {
    await pushCamera(this.name, deviceId, (reason) => reason && say(`The camera is off: ${reason}.`));
    this.exam.thaw();
    await this.listSources();
  }

  async listSources() {
    const { streams, scans, rooms } = await (await ask("sources")).json();
    const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
    const cameras = devices.filter(({ kind }) => kind === "videoinput");
    const groups = {
      Streams: streams.map((name) => new Option(name, `stream?name=${encodeURIComponent(name)}`)),
      "On this device": cameras.map(({ label, deviceId }) => new Option(label || "Camera or grabber", `camera?${deviceId}`)),
      Cases: scans.map((id) => new Option(id, `scan?image=${encodeURIComponent(id)}`)),
    };
    $("sources").replaceChildren(new Option("Choose a source", ""));
    for (const [label, options] of Object.entries(groups).filter(([, { length }]) => length)) {
      $("sources").appendChild(Object.assign(document.createElement("optgroup"), { label })).append(...options);
    }
    $("rooms").replaceChildren(...rooms.map((name) => new Option(name)));
  }

  #follow(source) {
    const { exam } = this;
    const isNew = source?.id !== this.source?.id;
    const hasEnded = source?.clip && (isNew || !this.clip);
    if (!this.online) say("");
    if (isNew) {
      // Work on a frame is never thrown away because someone else changed the source.
      if (!exam.frozen?.edited && !exam.ruler) exam.thaw();
      exam.show(null);
      this.replaying = false;
      this.#seeks++;
    }
    Object.assign(this, { source, online: true });
    if (source?.problem) say(source.problem, { problem: true });
    if (hasEnded && !exam.frozen) this.seek(source.clip.best_frame ?? 0).catch(complain);
    this.changed();
  }

  /** Null if another frame has been asked for since. */
  async #fetch(frame) {
    const turn = ++this.#seeks;
    const reply = await ask(`rooms/${this.name}/frame?source=${this.source.id}&frame=${frame}`);
    const shot = await unpack(await reply.arrayBuffer());
    return turn === this.#seeks ? shot : null;
  }
}
