// One photo at a time: which it is, loading it, and moving on.

import { define, setEnabled, setPressed } from "./commands.js";
import { $, clockTime, number, toast } from "./dom.js";
import { library, onChange } from "./library.js";
import { firstLook, pictureOf, stateOf } from "./photos.js";
import { shownRows } from "./selection.js";
import { cancelGesture, setSize, stage } from "./stage.js";

const DWELL_MS = 120; // Someone who moves on sooner needs no full-size picture.
const NEIGHBOURS = [1, 2, -1];

export const viewer = {
  row: null,
  photo: null, // What is on the screen. Decisions are about this, and wait for it.
  selected: null, // A find's id. One that the photo lacks gives way to its first undecided.
  holds: 0, // Strokes and decisions under way, which a reload would draw over.
  thinking: null, // The photo's id, while the model outlines a box in it.
  wet: null, // The mask under the brush, which stands in for its find until it is saved.
  onPhoto: [], // Called on moving to another photo.
  onRender: [],
};

let order = []; // Fixed while the viewer is open, so that a decision moves nothing.
let index = 0;
let turn = 0; // Of the latest load; an earlier one's answers are dropped.
let wantedFrame = null;
let showing = { picture: "", isFull: false };
let dwell;

export const isReady = () =>
  !$("viewer").hidden && viewer.photo?.id === order[index] && !viewer.row.failed;
export const selectedFind = () => viewer.photo?.finds.find((find) => find.id === viewer.selected);
export const render = () => viewer.onRender.forEach((listener) => listener());
export const currentId = () => ($("viewer").hidden ? null : order[index]);
const rowAt = (offset) => library.rows.get(order[index + offset]);

// A clip is decoded from its start, so its frames come at full size only for a closer look.
export async function sharpen() {
  const [{ row, photo }, mine] = [viewer, showing];
  if (!isReady() || mine.isFull || (row.video && stage.fitted)) return;
  mine.isFull = true;
  const image = await pictureOf(row, photo.frame, "full").catch(() => null);
  if (mine !== showing) return;
  $("gone").hidden = Boolean(image);
  if (image) $("picture").replaceChildren(image);
  const next = rowAt(1);
  if (next && !next.failed && !next.video) pictureOf(next, 0, "full").catch(() => {});
}

function sharpenSoon() {
  clearTimeout(dwell);
  dwell = setTimeout(() => {
    sharpen();
    // Here, as browsers limit how often the address may change.
    if (currentId()) history.replaceState(history.state, "", `#${currentId()}`);
  }, DWELL_MS);
}

export function retryOriginal() {
  showing.isFull = false;
  sharpen();
}

function showHeading({ row, photo }) {
  const where =
    photo.latitude !== null && `${photo.latitude.toFixed(5)}, ${photo.longitude.toFixed(5)}`;
  const size = photo.width && `${photo.width} × ${photo.height}`;
  Object.assign($("photo-name"), { textContent: row.file, title: photo.path });
  $("photo-facts").textContent = [clockTime(row.taken), size, where, photo.model]
    .filter(Boolean)
    .join("  ·  ");
  $("position").textContent = `${number(index + 1)} of ${number(order.length)}`;
  setEnabled("previous", index > 0);
  setEnabled("next", index < order.length - 1);
  $("stage").hidden = $("zoom").hidden = Boolean(row.failed);
  $("unreadable").hidden = !row.failed;
  $("unreadable").querySelector("p").textContent =
    row.unloaded ?? `${row.file}: ${row.problem}. It counts as failed, not as empty.`;
}

export async function load(frame = wantedFrame) {
  const mine = ++turn;
  let row = rowAt(0);
  wantedFrame = frame;
  const [photo, preview] = await firstLook(row, frame).catch(({ message }) => {
    row = { ...row, failed: true, unloaded: message };
    return [{ id: row.id, frame: null, latitude: null, finds: [] }];
  });
  if (mine !== turn) return;
  const isOther = photo.id !== viewer.photo?.id || row.failed !== viewer.row.failed;
  if (!isOther && viewer.holds && photo.frame === viewer.photo.frame) return;
  Object.assign(viewer, { row, photo });
  wantedFrame = photo.frame;
  showHeading(viewer);
  const picture = `${photo.id} ${photo.result} ${photo.frame}`;
  if (isOther || picture !== showing.picture) {
    cancelGesture();
    showing = { picture, isFull: false };
    $("picture").replaceChildren(preview ?? "");
    sharpenSoon();
  }
  if (isOther || (viewer.selected !== null && !selectedFind())) {
    const counting = photo.finds.filter((find) => find.track);
    viewer.selected = (counting.find((find) => !find.verdict) ?? counting[0])?.id ?? null;
  }
  if (isOther) {
    $("gone").hidden = true;
    setSize(photo);
    viewer.onPhoto.forEach((listener) => listener());
    NEIGHBOURS.map(rowAt).forEach((near) => near && firstLook(near).catch(() => {}));
  }
  render();
}

export function step(steps) {
  if (!rowAt(steps))
    return toast(
      steps > 0 ? "That was the last one. Esc leads to the gallery." : "This is the first one.",
    );
  index += steps;
  load(null);
}

export function goTo(id) {
  if (id === order[index] || !library.rows.has(id)) return;
  if (!order.includes(id)) order.splice(index, 0, id);
  index = order.indexOf(id);
  load(null);
}

export function openViewer(id, rows = shownRows()) {
  if (!library.rows.has(id)) return;
  if ($("viewer").hidden && history.state !== "viewer") {
    history.replaceState(null, "", location.pathname);
    history.pushState("viewer", "", `#${id}`);
  }
  order = rows.map((row) => row.id);
  if (!order.includes(id)) order.unshift(id);
  [index, viewer.photo] = [order.indexOf(id), null];
  $("viewer").hidden = false;
  $("viewer").classList.add("opening");
  $("home").inert = true;
  $("viewer").focus();
  load(null).then(() => $("viewer").classList.remove("opening"));
}

export function closeViewer() {
  if ($("viewer").hidden) return;
  turn++;
  $("viewer").hidden = true;
  $("home").inert = false;
  $("viewer").dispatchEvent(new CustomEvent("close", { detail: order[index] }));
  if (history.state === "viewer") history.back();
}

export function followAddress() {
  if (location.hash) openViewer(location.hash.slice(1));
  else closeViewer();
}

let outlinesOn = true;

export function showOutlines(on) {
  document.body.classList.toggle("no-outlines", !on);
  setPressed("outlines", on);
}

const toggleOutlines = () => showOutlines((outlinesOn = !outlinesOn));
const restoreOutlines = () => showOutlines(outlinesOn);
export const needOutlines = () => showOutlines((outlinesOn = true));

define("all", "Looking", { outlines: ["o", "Outlines on or off", toggleOutlines] });
define("viewer", "Looking", {
  peek: [
    " ",
    "The same, while held",
    () => showOutlines(!outlinesOn),
    { release: restoreOutlines },
  ],
  previous: [
    "ArrowLeft",
    "Previous, next photo",
    () => step(-1),
    { repeats: true, title: "Previous photo" },
  ],
  next: [
    "ArrowRight",
    "Previous, next photo",
    () => step(1),
    { repeats: true, title: "Next photo" },
  ],
  close: [null, "Back to the gallery (Esc)", closeViewer],
});
restoreOutlines();
addEventListener("blur", restoreOutlines);
addEventListener("popstate", followAddress);
stage.onView.push(sharpenSoon);
onChange(() => {
  const id = currentId();
  if (id && !library.rows.has(id)) return closeViewer(); // A job has dropped it, as a double.
  order = order.filter((other) => library.rows.has(other));
  index = order.indexOf(id);
  if (id && viewer.photo && !viewer.holds && stateOf(rowAt(0)) !== stateOf(viewer.row)) load();
});
