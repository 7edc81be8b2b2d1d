// The finds of the photo in view: their list, their outlines and their labels.

import { listedFinds, select } from "./checking.js";
import { setEnabled } from "./commands.js";
import { $, counted, html, icon, percent, place } from "./dom.js";
import { countsHere, lookOf, outline, pathOf } from "./outlines.js";
import { stage } from "./stage.js";
import { selectedFind, viewer } from "./viewer.js";

const LABEL = { height: 22, gap: 4 }; // Pixels.

function item(find) {
  const button = html(
    "button",
    { class: "find", "aria-current": find.id === viewer.selected },
    html("span", { class: `number ${lookOf(find)}` }, find.track && String(find.track)),
    html("span", { class: "grow" }, find.name),
    html("span", { class: "muted" }, find.verdict || percent(find.score)),
    find.verdict && icon(find.track ? "check" : "cross"),
  );
  button.onclick = () => select(find);
  return html("li", {}, button);
}

function remark({ row, photo }) {
  if (row.problem && !row.failed) return `This clip ${row.problem}.`;
  return photo.crowded ? "A crowd: there may be more here than the model told apart." : "";
}

function renderList() {
  const { row, photo } = viewer;
  const { counting, others } = listedFinds();
  $("count").textContent = row.failed
    ? "Failed"
    : counting.length
      ? counted(counting.length, "find")
      : "Nothing found";
  $("verdict").textContent = photo.checked ? "Checked" : "Unchecked";
  $("verdict").classList.toggle("checked", photo.checked);
  $("verdict").hidden = Boolean(row.failed);
  $("remark").textContent = remark(viewer);
  $("remark").hidden = !$("remark").textContent;
  $("finds").replaceChildren(...counting.map(item));
  $("others").replaceChildren(...others.map(item));
  $("others-title").hidden = !others.length;
  $("advice").textContent =
    counting.length || row.failed ? "" : "If you see an animal, choose Box and drag round it.";
  $("panel").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });

  const settled = photo.checked || row.failed;
  $("confirm-text").textContent = settled
    ? "Next"
    : counting.length
      ? "Right as shown, next"
      : "It is empty, next";
  for (const name of ["accept", "reject", "rename"]) setEnabled(name, selectedFind());
  for (const name of ["empty", "look", "box", "draw", "brush", "eraser", "focus"])
    setEnabled(name, !row.failed);
}

const drawnFinds = () =>
  viewer.photo.finds.filter(
    (find) => countsHere(find) || (find.mask && find.id === viewer.selected),
  );
const classesOf = (find) => `${lookOf(find)} ${find.id === viewer.selected ? "selected" : ""}`;

export function renderShapes() {
  const { photo, wet } = viewer;
  const dry = drawnFinds().filter((find) => find.id !== wet?.find);
  const shapes = dry.map((find) => outline(pathOf(photo, find), classesOf(find)));
  $("shapes").replaceChildren(
    ...shapes,
    ...(wet ? [outline(wet.mask.path(), "wet accepted selected")] : []),
  );
}

function renderLabels() {
  if (!viewer.photo) return;
  const { scale, x, y } = stage.view;
  const labels = drawnFinds().map((find) => {
    const isChosen = find.id === viewer.selected;
    const words = [
      find.track && `#${find.track}`,
      isChosen && find.name,
      isChosen && !find.verdict && percent(find.score),
    ];
    const label = html(
      "span",
      { class: `label ${classesOf(find)}` },
      words.filter(Boolean).join("  "),
    );
    const top = y + find.box[1] * scale - LABEL.gap;
    place(label, {
      left: x + (find.box[0] + find.box[2] / 2) * scale,
      top: top > -LABEL.height ? Math.max(top, LABEL.height) : top,
    });
    return label;
  });
  $("labels").replaceChildren(...labels);
}

viewer.onRender.push(renderList, renderShapes, renderLabels);
stage.onView.push(renderLabels);
