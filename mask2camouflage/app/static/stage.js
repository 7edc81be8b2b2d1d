// The photo under the hand: zoom, pan and pinch, and drags handed to the tool in use.

import { define } from "./commands.js";
import { $, clamp, place } from "./dom.js";

const MARGIN = 16; // Pixels round a fitted photo.
const MOST_ZOOM = 24; // Screen pixels to one of the photo.
const STEP = 1.5;
const TAP = 5; // Pixels by which a tap may move.
const CLOSE_UP = 0.6; // The share of the stage that a close-up's subject fills.

const node = $("stage");
const pointers = new Map();
let size = { width: 1, height: 1 };
let gesture = null; // {move, end, cancel}, each with points of the photo.

export const stage = {
  view: { scale: 1, x: 0, y: 0 },
  fitted: true,
  onView: [],
  onTap: () => {},
  onDrag: () => null, // Returns the tool's gesture, or null to pan.
};

const fitScale = () =>
  Math.max(
    1e-3,
    Math.min(
      (node.clientWidth - 2 * MARGIN) / size.width,
      (node.clientHeight - 2 * MARGIN) / size.height,
    ),
  );

const allowed = (scale) => clamp(scale, fitScale(), Math.max(MOST_ZOOM, fitScale()));

function look(wanted, x, y) {
  const scale = allowed(wanted);
  stage.fitted = scale < fitScale() * 1.001;
  // Zoomed in, an edge may come to the middle, to be painted in comfort.
  const held = (offset, room, length) =>
    stage.fitted ? (room - length) / 2 : clamp(offset, room / 2 - length, room / 2);
  const [width, height] = [size.width * scale, size.height * scale];
  const [left, top] = [held(x, node.clientWidth, width), held(y, node.clientHeight, height)];
  stage.view = { scale, x: left, y: top };
  place($("picture"), { left, top, width, height });
  $("world").setAttribute("transform", `translate(${left} ${top}) scale(${scale})`);
  $("zoom-level").textContent = stage.fitted ? "Fit" : `${Math.round(scale * 100)}%`;
  stage.onView.forEach((listener) => listener());
}

export const fit = () => look(0, 0, 0);

export function setSize({ width, height }) {
  size = { width: width || 1, height: height || 1 };
  fit();
}

const toPhoto = ({ x, y }) => ({
  x: (x - stage.view.x) / stage.view.scale,
  y: (y - stage.view.y) / stage.view.scale,
});
const middle = () => ({ x: node.clientWidth / 2, y: node.clientHeight / 2 });

// Puts a point of the photo at a point of the stage.
function pin(point, at, wanted) {
  const scale = allowed(wanted);
  look(scale, at.x - point.x * scale, at.y - point.y * scale);
}

const zoom = (factor, at = middle()) => pin(toPhoto(at), at, stage.view.scale * factor);

export function closeUp([left, top, width, height]) {
  const scale = CLOSE_UP * Math.min(node.clientWidth / width, node.clientHeight / height);
  pin({ x: left + width / 2, y: top + height / 2 }, middle(), Math.max(scale, fitScale() * 1.2));
}

export function cancelGesture() {
  const cancelled = gesture;
  gesture = null;
  cancelled?.cancel();
}

export function spot(event) {
  const { left, top } = node.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function grip() {
  const [a, b = a] = [...pointers.values()].map((pointer) => pointer.at);
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) || 1 };
}

node.onpointerdown = (event) => {
  const at = spot(event);
  const isFirst = pointers.size === 0 && event.button === 0;
  node.setPointerCapture(event.pointerId);
  cancelGesture(); // A second finger means a pinch.
  pointers.forEach((pointer) => (pointer.isTap = false));
  if (isFirst) gesture = stage.onDrag(toPhoto(at));
  pointers.set(event.pointerId, { at, start: at, isTap: isFirst && !gesture });
};

node.onpointermove = (event) => {
  const pointer = pointers.get(event.pointerId);
  if (!pointer) return;
  const before = grip();
  pointer.at = spot(event);
  pointer.isTap &&=
    Math.hypot(pointer.at.x - pointer.start.x, pointer.at.y - pointer.start.y) < TAP;
  if (gesture) gesture.move(toPhoto(pointer.at));
  else pin(toPhoto(before), grip(), (stage.view.scale * grip().span) / before.span);
};

node.onpointerup = (event) => {
  const [pointer, ended] = [pointers.get(event.pointerId), gesture];
  pointers.delete(event.pointerId);
  gesture = null;
  ended?.end();
  if (pointer?.isTap) stage.onTap(toPhoto(pointer.at));
};

node.onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  cancelGesture();
};

node.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const rate = event.ctrlKey ? 0.01 : 0.002; // A pinch on a touchpad comes with Ctrl.
    zoom(Math.exp(-clamp(event.deltaY * rate, -0.4, 0.4)), spot(event));
  },
  { passive: false },
);
node.oncontextmenu = (event) => event.preventDefault();
new ResizeObserver(() => (stage.fitted ? fit() : zoom(1))).observe(node);

define("viewer", "Looking", {
  zoomIn: ["+", "Zoom in, out", () => zoom(STEP), { repeats: true, title: "Zoom in" }],
  zoomOut: ["-", "Zoom in, out", () => zoom(1 / STEP), { repeats: true, title: "Zoom out" }],
  fit: ["0", "The whole photo", fit],
});
