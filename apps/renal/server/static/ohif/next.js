// The page at /ohif/, which leads to the next case.

import { nextCase } from "./server.js";

const say = (words) => (document.getElementById("renal-notice").textContent = words);

try {
  const address = await nextCase();
  if (address) location.replace(address);
  else say("No case is waiting: each is labelled, skipped or already held.");
} catch (error) {
  say(error.message);
}
