// Accepting, rejecting and naming finds.

import { call } from "./api.js";
import { define } from "./commands.js";
import { $, html, toast } from "./dom.js";
import { library, sync } from "./library.js";
import { asSeen, inTurn } from "./saving.js";
import { closeUp, fit, stage } from "./stage.js";
import {
  currentId,
  goTo,
  isReady,
  load,
  openViewer,
  render,
  selectedFind,
  step,
  viewer,
} from "./viewer.js";

const MOST_FAINT = 5; // Finds under the threshold that are listed.
const MOST_NAMES = 12;
const form = $("name-dialog").querySelector("form");
let passed = new Set(); // The finds of this photo that were decided a moment ago.
let lastName = "";

export function listedFinds() {
  const { finds } = viewer.photo;
  const faint = finds.filter((find) => !find.track && !find.verdict).slice(0, MOST_FAINT);
  const rejected = finds.filter((find) => !find.track && find.verdict);
  return { counting: finds.filter((find) => find.track), others: [...rejected, ...faint] };
}

export async function select(find) {
  viewer.selected = find?.id ?? null;
  render();
  if (find && !find.mask) await load(find.frame);
}

async function selectAndShow(find) {
  await select(find);
  if (!stage.fitted && selectedFind()?.box) closeUp(selectedFind().box);
}

function cycle(steps) {
  if (!isReady()) return;
  const finds = Object.values(listedFinds()).flat();
  const at = finds.findIndex((find) => find.id === viewer.selected);
  if (finds.length)
    selectAndShow(finds.at(at < 0 ? Math.min(steps, 0) : (at + steps) % finds.length));
}

function judge(action, fields) {
  if (!isReady()) return;
  const find = selectedFind();
  if (!find) return toast("Choose a find first, with ↑ and ↓ or by clicking it.");
  const decision = { action, find: find.id, ...asSeen(), ...fields };
  inTurn(() => call("decide", decision));
  passed.add(find.id);
  const next = listedFinds().counting.find((other) => !other.verdict && !passed.has(other.id));
  if (next) selectAndShow(next);
}

function settle(action) {
  if (viewer.row?.failed && viewer.row.id === currentId()) return step(1);
  if (!isReady() || viewer.thinking) return;
  const seen = asSeen();
  inTurn(() => {
    const { checked, count } = library.rows.get(seen.id);
    const changesNothing = checked && (action === "confirm" || !count); // Yet would need an undo.
    return changesNothing || call("decide", { action, ...seen });
  });
  step(1);
}

function undo() {
  inTurn(async () => {
    const { id } = await call("undo");
    if (!id) return toast("There is nothing to undo.");
    await sync();
    passed.clear();
    if (!selectedFind()?.verdict) viewer.selected = ""; // Back to the find that is undecided again.
    if (currentId()) goTo(id);
    else openViewer(id);
    toast(`Undid the last decision on ${library.rows.get(id).file}`);
  }, null);
}

function suggestNames() {
  const typed = form.given.value === lastName ? "" : form.given.value.toLowerCase();
  const names = library.state.classes.filter((name) => name.toLowerCase().includes(typed));
  const button = (name) => {
    const chip = html("button", { type: "button" }, name);
    chip.onclick = () => {
      form.given.value = name;
      form.requestSubmit();
    };
    return chip;
  };
  $("names").replaceChildren(...names.slice(0, MOST_NAMES).map(button));
}

function askName() {
  if (!isReady() || !selectedFind()) return judge();
  form.given.value = lastName;
  suggestNames();
  $("name-dialog").showModal();
  form.given.select();
}

form.given.oninput = suggestNames;
form.onsubmit = () => judge("rename", { name: (lastName = form.given.value) });
viewer.onPhoto.push(() => (passed = new Set()));

define("viewer", "Checking", {
  confirm: ["Enter", "Right as shown; next photo", () => settle("confirm")],
  empty: ["e", "Mark empty; next photo", () => settle("empty")],
  accept: ["a", "Accept the find", () => judge("accept")],
  reject: ["x", "Reject the find", () => judge("reject")],
  rename: ["n", "Name the find", askName],
  previousFind: ["ArrowUp", "Choose a find", () => cycle(-1), { repeats: true }],
  nextFind: ["ArrowDown", "Choose a find", () => cycle(1), { repeats: true }],
  undo: ["z", "Undo", undo],
});
define("viewer", "Looking", {
  focus: [
    "f",
    "Close-up of the find",
    () => (stage.fitted && selectedFind()?.box ? closeUp(selectedFind().box) : fit()),
  ],
});
