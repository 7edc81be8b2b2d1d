// The grid. Only the tiles in sight exist, so a folder's size does not matter.

import { define } from "./commands.js";
import { $, clamp, clockTime, html, icon, percent, place, svg } from "./dom.js";
import { countOf, library, onChange, statusOf } from "./library.js";
import { countsHere, lookOf, outline, pathOf } from "./outlines.js";
import { addressOf, detailOf, stateOf } from "./photos.js";
import { choice, isUnchecked, shownRows } from "./selection.js";
import { choose } from "./toolbar.js";
import { openViewer } from "./viewer.js";

const NARROWEST = 220; // Pixels, of a tile.
const CAPTION = 30;
const LINGER_MS = 80; // A tile that scrolls by faster is not worth its outlines.
const tiles = new Map();
let rows = [];
let grid = { columns: 1, width: 0, height: 1 };

async function addOutlines(tile, row) {
  await tile.image.decode().catch(() => {}); // The pictures come first.
  if (!tile.isConnected) return;
  const photo = await detailOf(row);
  if (tile.state !== stateOf(row)) return;
  const shapes = photo.finds
    .filter(countsHere)
    .map((find) => outline(pathOf(photo, find), lookOf(find)));
  tile.shapes.setAttribute("viewBox", `0 0 ${photo.width} ${photo.height}`);
  tile.shapes.replaceChildren(...shapes);
  if (row.video) tile.image.src = addressOf(row, photo.frame, "preview");
}

function newTile(row) {
  const image = html("img", { alt: "", draggable: false, decoding: "async" });
  const shapes = svg("svg", { class: "shapes" });
  const [badges, caption] = [html("div", { class: "badges" }), html("div", { class: "caption" })];
  const frame = html(
    "div",
    { class: "frame" },
    ...(row.failed ? [icon("warning")] : [image, shapes]),
    badges,
  );
  const tile = html(
    "a",
    { href: `#${row.id}`, "data-id": row.id, draggable: false },
    frame,
    caption,
  );
  tile.onclick = (event) => {
    event.preventDefault();
    openViewer(row.id);
  };
  return Object.assign(tile, { image, shapes, badges, caption, failed: row.failed });
}

function fill(tile, row) {
  const [count, status] = [countOf(row), statusOf(row)];
  if (tile.row === row && tile.count === count) return;
  Object.assign(tile, { row, count, className: `tile ${status}` });
  tile.title = [row.file, clockTime(row.taken), row.problem].filter(Boolean).join("\n");
  const badge = (kind, ...content) => html("span", { class: `badge ${kind}` }, ...content);
  const badges = [
    count && badge("found", `${count} found`),
    status !== "found" && badge(status, status[0].toUpperCase() + status.slice(1)),
    row.video && badge("clip", icon("play"), "Clip"),
    row.checked &&
      html("span", { class: "badge checked", role: "img", "aria-label": "checked" }, icon("check")),
  ];
  tile.badges.replaceChildren(...badges.filter(Boolean));
  const byTime = ["oldest", "newest"].includes(choice.sort);
  const fact = byTime
    ? clockTime(row.taken).slice(0, 16)
    : row.best && !row.checked && percent(row.best);
  tile.caption.replaceChildren(
    html("span", { class: "grow" }, row.file.split("/").at(-1)),
    html("span", { class: "muted" }, fact),
  );
  if (row.failed || tile.state === stateOf(row)) return;
  tile.state = stateOf(row);
  if (!row.video) tile.image.src = addressOf(row, 0, "preview");
  if (row.count || row.video) setTimeout(() => addOutlines(tile, row).catch(() => {}), LINGER_MS);
  else tile.shapes.replaceChildren();
}

function discard(id) {
  tiles.get(id).image.removeAttribute("src"); // Which ends its download.
  tiles.get(id).remove();
  tiles.delete(id);
}

function layOut() {
  const columns = Math.max(2, Math.floor($("tiles").clientWidth / NARROWEST));
  const width = $("tiles").clientWidth / columns;
  const height = (width * 3) / 4 + CAPTION;
  grid = { columns, width, height };
  place($("tiles"), { height: Math.ceil(rows.length / columns) * height });
  const { scrollTop, clientHeight } = $("gallery");
  const first = Math.max(0, Math.floor(scrollTop / height) - 1) * columns;
  const inSight = rows.slice(first, (Math.ceil((scrollTop + clientHeight) / height) + 1) * columns);
  const wanted = new Map(inSight.map((row) => [row.id, row]));
  for (const [id, tile] of tiles) {
    if (!wanted.has(id) || wanted.get(id).failed !== tile.failed) discard(id);
  }
  inSight.forEach((row, offset) => {
    if (!tiles.has(row.id)) tiles.set(row.id, newTile(row));
    const [tile, index] = [tiles.get(row.id), first + offset];
    const there = $("tiles").children[offset] ?? null;
    if (there !== tile) $("tiles").insertBefore(tile, there); // Tab follows this order.
    place(tile, {
      width,
      left: (index % columns) * width,
      top: Math.floor(index / columns) * height,
    });
    fill(tile, row);
  });
}

function whyNone() {
  if (choice.search.trim())
    return ["No file has that name", "Try fewer letters, or another filter."];
  if (choice.unchecked && choice.filter !== "failed") {
    return ["Nothing left to check here", "The tables hold your decisions. They are under Export."];
  }
  return {
    found: ["Nothing was found", "A lower threshold brings out fainter finds."],
    empty: ["No photo is empty", "A higher threshold leaves out the fainter finds."],
    failed: ["Nothing to show here", "Files that cannot be read are listed under Failed."],
  }[choice.filter];
}

let lastSort;

function render() {
  if (!$("viewer").hidden) return;
  if (lastSort !== choice.sort) [...tiles.keys()].forEach(discard);
  [rows, lastSort] = [shownRows(), choice.sort];
  $("welcome").hidden = library.rows.size > 0;
  $("no-match").hidden = !library.rows.size || rows.length > 0;
  $("review").disabled = !rows.some(isUnchecked);
  if (!$("no-match").hidden) {
    whyNone().forEach((text, index) => ($("no-match").children[index].textContent = text));
  }
  layOut();
}

function focusOn(index) {
  if (!rows[index]) return;
  const [top, view] = [Math.floor(index / grid.columns) * grid.height, $("gallery")];
  view.scrollTop = clamp(view.scrollTop, top + grid.height - view.clientHeight, top);
  layOut();
  tiles.get(rows[index].id)?.focus({ preventScroll: true });
}

function move(steps) {
  const index = rows.findIndex((row) => row.id === document.activeElement.dataset.id);
  const firstInSight = Math.ceil($("gallery").scrollTop / grid.height) * grid.columns;
  focusOn(clamp(index < 0 ? firstInSight : index + steps, 0, rows.length - 1));
}

function review() {
  const first = rows.find(isUnchecked);
  if (first) openViewer(first.id, rows.filter(isUnchecked));
}

define("gallery", "Gallery", {
  review: ["c", "Check the unchecked photos", review],
  left: ["ArrowLeft", "Move about", () => move(-1), { repeats: true }],
  right: ["ArrowRight", "Move about", () => move(1), { repeats: true }],
  up: ["ArrowUp", "Move about", () => move(-grid.columns), { repeats: true }],
  down: ["ArrowDown", "Move about", () => move(grid.columns), { repeats: true }],
});
$("show-all").onclick = () => choose({ filter: "all", unchecked: false, search: "" });
$("gallery").onscroll = layOut;
$("viewer").addEventListener("close", ({ detail: id }) => {
  render();
  focusOn(rows.findIndex((row) => row.id === id));
});
new ResizeObserver(layOut).observe($("gallery"));
onChange(render);
