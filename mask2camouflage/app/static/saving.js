// Decisions go to the server at once and in order, while the person works on.

import { toast } from "./dom.js";
import { sync } from "./library.js";
import { currentId, goTo, load, viewer } from "./viewer.js";

let queue = Promise.resolve();
let unsaved = 0;

// What a decision is about: the result, frame and threshold that the person has before them.
export const asSeen = ({ id, result, frame, threshold } = viewer.photo) => ({
  id,
  result,
  frame,
  threshold,
});

export async function release() {
  if (--viewer.holds === 0 && currentId()) await load();
}

// If `work` fails, the viewer returns to the photo that it was about.
export function inTurn(work, about = viewer.row) {
  const fail = ({ message }) => {
    toast(about ? `Not saved for ${about.file}: ${message}` : message, true);
    if (about && currentId()) goTo(about.id);
  };
  viewer.holds++;
  unsaved++;
  queue = queue
    .then(work)
    .catch(fail)
    .then(() => unsaved--)
    .then(sync);
  return queue.then(release);
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
