// Spoken commands, only where the browser recognises speech on the device. Otherwise it would
// send the sound of an examination room to its maker.

const Recognition = globalThis.SpeechRecognition ?? globalThis.webkitSpeechRecognition;
const ON_DEVICE = { langs: ["en-US"], processLocally: true };

/** A command is a whole utterance, so that talking to the patient does nothing. */
const COMMANDS = {
  freeze: ["hold"],
  resume: ["resume"],
  coronal: ["view", "coronal"],
  transverse: ["view", "transverse"],
  confirm: ["confirm"],
  save: ["save"],
  next: ["pick"],
  "move left": ["nudge", [-3, 0]],
  "move right": ["nudge", [3, 0]],
  "move up": ["nudge", [0, -3]],
  "move down": ["nudge", [0, 3]],
};

export const mayListen = Boolean(Recognition?.available && "processLocally" in Recognition.prototype);

/** Listens until the returned function is called, or until it fails. */
export async function listen(act, onEnd) {
  const state = await Recognition.available(ON_DEVICE);
  if (state !== "available" && (state === "unavailable" || !(await Recognition.install(ON_DEVICE)))) {
    throw new Error("This browser cannot recognise English on the device, so voice stays off.");
  }
  const recognition = Object.assign(new Recognition(), { lang: "en-US", continuous: true, processLocally: true });
  let wanted = true;
  let problem;
  recognition.onresult = ({ results, resultIndex }) => {
    for (const [{ transcript }] of [...results].slice(resultIndex)) {
      const words = transcript.toLowerCase().replace(/[^a-z ]/g, "").trim();
      if (Object.hasOwn(COMMANDS, words)) act(...COMMANDS[words]);
    }
  };
  recognition.onerror = ({ error }) => {
    if (error !== "no-speech" && wanted) [wanted, problem] = [false, new Error(`Voice has stopped: ${error}.`)];
  };
  recognition.onend = () => (wanted ? recognition.start() : onEnd(problem));
  recognition.start();
  return () => {
    wanted = false;
    recognition.abort();
  };
}
