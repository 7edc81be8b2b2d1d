// The page's copy of the gallery's rows, kept in step with the server.

import { call, early } from "./api.js";
import { $ } from "./dom.js";

const POLL_MS = { busy: 400, idle: 2000 };
const listeners = [];

export const library = {
  rows: new Map(),
  state: { revision: -1, classes: [], notes: [] },
  edits: 0, // Rises whenever a row changes.
  trial: null, // The threshold under the user's hand, until the server has it.
};

export const onChange = (listener) => listeners.push(listener);
export const announce = () => listeners.forEach((listener) => listener());

export function countOf(row) {
  const least = library.trial;
  if (least === null) return row.count;
  return row.accepted + row.scores.filter((score) => score >= least).length;
}

export function statusOf(row) {
  if (row.problem) return row.failed ? "failed" : "damaged";
  return countOf(row) ? "found" : "empty";
}

// The server leaves out what is zero or false. Rows of one shape also sort faster.
function completed(row) {
  const { id, file, version, taken, problem, checked, video, failed } = row;
  const { count = 0, accepted = 0, scores = [], best = 0, threshold = 0 } = row;
  return {
    id,
    file,
    version,
    taken,
    problem,
    checked,
    video,
    failed,
    count,
    accepted,
    scores,
    best,
    threshold,
  };
}

async function fetchChanges() {
  const asked = early.state ?? call("state", { since: library.state.revision });
  early.state = null;
  const { rows, ...state } = await asked;
  if (state.launch !== (library.state.launch ?? state.launch)) return location.reload();
  for (const row of rows) {
    if (row.gone) library.rows.delete(row.id);
    else library.rows.set(row.id, completed(row));
  }
  library.edits += rows.length;
  const same = JSON.stringify(state) === JSON.stringify(library.state);
  library.state = state;
  if (!same) announce();
}

let lastSync = Promise.resolve();

// One at a time, so that an old answer never lands on a newer one.
export function sync() {
  lastSync = lastSync.then(fetchChanges).then(
    () => ($("offline").hidden = true),
    () => ($("offline").hidden = false),
  );
  return lastSync;
}

export async function keepInStep() {
  await sync();
  const { job, loading } = library.state;
  setTimeout(keepInStep, job?.running || loading ? POLL_MS.busy : POLL_MS.idle);
}
