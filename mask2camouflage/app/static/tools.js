// The box that asks the model for an outline, and the brush that mends one.

import { call } from "./api.js";
import { select } from "./checking.js";
import { define, setPressed } from "./commands.js";
import { $, toast } from "./dom.js";
import { library, onChange } from "./library.js";
import { modelChoice } from "./model.js";
import { countsHere, maskOf } from "./outlines.js";
import { renderShapes } from "./panel.js";
import { asSeen, inTurn, release } from "./saving.js";
import { cancelGesture, closeUp, spot, stage } from "./stage.js";
import { closeViewer, currentId, isReady, needOutlines, selectedFind, viewer } from "./viewer.js";

const SMALLEST_BOX = 8; // Pixels on the screen. Less is a slip of the hand.
const FINEST_BRUSH = 0.71; // The radius that always covers a pixel.
const size = $("brush-size");
let tool = "look";

const loadModel = () => call("load_model", modelChoice()).catch(() => {}); // The box reports errors.
const isPainting = () => tool === "brush" || tool === "eraser";
const target = () => (selectedFind()?.mask ? selectedFind() : null);

function hint() {
  if (viewer.thinking)
    return library.state.loading ? `Loading ${library.state.loading}…` : "Outlining…";
  if (tool === "box") return "Drag a box round the animal";
  if (!isPainting()) return "";
  const which = target()?.track ? `#${target().track}` : "the chosen find";
  if (tool === "eraser")
    return target() ? `Rub out parts of ${which}` : "Choose a find to rub out parts of";
  return target() ? `Paint to add to ${which}` : "Paint over the new animal";
}

function renderTool() {
  $("stage").dataset.tool = tool;
  const shown = tool === "brush" && !target() ? "draw" : tool;
  for (const name of ["look", "box", "draw", "brush", "eraser"]) setPressed(name, name === shown);
  $("hint-text").textContent = hint();
  $("hint").hidden = !hint();
  size.hidden = !isPainting();
  $("brush-tip").setAttribute("r", size.value);
}

function use(name) {
  if (name !== "look" && !isReady()) return;
  cancelGesture();
  tool = name;
  if (name !== "look") needOutlines();
  if (name === "box") loadModel();
  renderTool();
}

function drawNew() {
  if (!isReady()) return;
  viewer.wet = null;
  select(null);
  use("brush");
}

function showMarquee([x, y, width, height] = [0, 0, 0, 0]) {
  Object.entries({ x, y, width, height }).forEach(([key, value]) =>
    $("marquee").setAttribute(key, value),
  );
}

function think(id) {
  viewer.thinking = id;
  $("marquee").classList.toggle("thinking", Boolean(id));
  if (!id) showMarquee();
  renderTool();
}

async function outlineIn([left, top, width, height]) {
  const fields = { ...asSeen(), ...modelChoice(), box: [left, top, left + width, top + height] };
  const { row } = viewer;
  think(row.id);
  await loadModel(); // Not in turn, where a download would hold up other decisions.
  await inTurn(async () => {
    const { find, known } = await call("outline", fields);
    if (currentId() !== fields.id)
      return toast(`${find ? "Outlined it" : "The model saw nothing"} in ${row.file}.`);
    if (find) {
      viewer.selected = find;
      use("look");
      return toast(
        known ? "That one is counted already." : "Added. Mend it with the brush, or undo with Z.",
      );
    }
    drawNew();
    closeUp([left, top, width, height]);
    toast("The model sees nothing there. Paint over the animal instead.");
  }, row);
  if (viewer.thinking === row.id) think(null);
}

function dragBox(start) {
  let box = [start.x, start.y, 0, 0];
  return {
    move({ x, y }) {
      box = [
        Math.min(x, start.x),
        Math.min(y, start.y),
        Math.abs(x - start.x),
        Math.abs(y - start.y),
      ];
      showMarquee(box);
    },
    end: () =>
      Math.min(box[2], box[3]) * stage.view.scale < SMALLEST_BOX ? showMarquee() : outlineIn(box),
    cancel: showMarquee,
  };
}

// Each stroke is a decision. The first on a new animal gives it the id that the later ones mend.
function saveStroke(wet) {
  const [seen, mask, isEmpty] = [asSeen(), wet.mask.counts(), wet.mask.isEmpty];
  inTurn(async () => {
    if (isEmpty && !wet.find) return;
    const action = isEmpty ? "reject" : wet.find ? "mend" : "add";
    const reply = await call("decide", { ...seen, action, mask, find: wet.find });
    wet.find ??= reply.find;
    if (viewer.wet === wet) viewer.selected = wet.find;
  });
}

function dragBrush(start) {
  const { photo } = viewer;
  if (tool === "eraser" && !target() && !viewer.wet) return null;
  if (!viewer.wet || viewer.wet.find !== (target()?.id ?? viewer.wet.find)) {
    viewer.wet = { photo, find: target()?.id ?? null, mask: maskOf(photo, target()) };
  }
  const { wet } = viewer;
  const [before, counts] = [new Map(wet.mask.columns), String(wet.mask.counts())];
  let last = start;
  const move = (point) => {
    wet.mask.stroke(
      last,
      point,
      Math.max(FINEST_BRUSH, size.value / stage.view.scale),
      tool === "brush",
    );
    last = point;
    renderShapes();
  };
  viewer.holds++;
  move(start);
  return {
    move,
    end() {
      if (String(wet.mask.counts()) !== counts) saveStroke(wet);
      release();
    },
    cancel() {
      wet.mask.columns = before;
      release();
    },
  };
}

function resize(factor) {
  size.value = factor > 1 ? Math.ceil(size.value * factor) : Math.floor(size.value * factor);
  renderTool();
}

function pick(point) {
  if (!isReady()) return;
  const under = viewer.photo.finds.filter(
    (find) => countsHere(find) && maskOf(viewer.photo, find).has(point),
  );
  const area = ({ box }) => box[2] * box[3];
  if (under.length) select(under.sort((a, b) => area(a) - area(b))[0]);
}

stage.onTap = pick;
stage.onDrag = (point) => {
  if (!isReady() || viewer.thinking || tool === "look") return null;
  return tool === "box" ? dragBox(point) : dragBrush(point);
};
$("stage").addEventListener("pointermove", (event) => {
  $("brush-tip").setAttribute("cx", spot(event).x);
  $("brush-tip").setAttribute("cy", spot(event).y);
});
size.oninput = renderTool;
viewer.onPhoto.push(() => {
  think(null);
  use("look");
});
viewer.onRender.unshift(() => {
  const { wet, photo, holds } = viewer;
  if (wet && (!holds || wet.photo.id !== photo.id || wet.photo.frame !== photo.frame))
    viewer.wet = null;
  renderTool();
});
onChange(renderTool);

define("viewer", "Outlining", {
  box: ["b", "Box round a missed animal", () => use("box")],
  draw: ["d", "Draw a missed animal", drawNew],
  brush: ["p", "Paint more of the find", () => use("brush")],
  eraser: ["r", "Rub out parts of the find", () => use("eraser")],
  smaller: ["[", "Brush size", () => resize(0.8), { repeats: true }],
  larger: ["]", "Brush size", () => resize(1.25), { repeats: true }],
  look: ["v", "Look, pan and choose", () => use("look")],
  back: [
    "Escape",
    "Put the tool down; gallery",
    () => (tool === "look" ? closeViewer() : use("look")),
  ],
});
