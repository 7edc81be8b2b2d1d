// Moving through the frames of a clip that the model looked at.

import { define } from "./commands.js";
import { $, clamp } from "./dom.js";
import { isReady, load, viewer } from "./viewer.js";

const LONGEST_FRAME_MS = 400; // Sparse frames play faster than life.
const slider = $("frame-slider");
let playing = null;
let marked = null; // The frames whose sightings are drawn.

const place = ({ frames, frame } = viewer.photo) =>
  frames.findIndex(([number]) => number === frame);
const isClip = () => isReady() && viewer.row.video;

function show(index) {
  const { frames } = viewer.photo;
  return load(frames[clamp(index, 0, frames.length - 1)][0]);
}

function setPlaying(token) {
  playing = token;
  $("play")
    .querySelector("use")
    ?.setAttribute("href", `icons.svg#${token ? "pause" : "play"}`);
}

async function play() {
  if (playing || !isClip()) return setPlaying(null);
  const { frames } = viewer.photo;
  const mine = {};
  setPlaying(mine);
  for (let at = (place() + 1) % frames.length; playing === mine && isClip() && frames[at]; at++) {
    const gap = 1000 * ((frames[at + 1] ?? frames[at])[1] - frames[at][1]);
    await Promise.all([
      show(at),
      new Promise((wake) => setTimeout(wake, Math.min(gap, LONGEST_FRAME_MS))),
    ]);
  }
  if (playing === mine) setPlaying(null);
}

function seek(index) {
  setPlaying(null);
  if (isClip()) show(index);
}

function render() {
  $("timeline").hidden = !isClip();
  if (!isClip()) return;
  const { frames, frame } = viewer.photo;
  slider.max = frames.length - 1;
  if (!slider.matches(":active")) slider.value = place();
  $("frame-time").textContent = `${frames[place()][1].toFixed(1)} s · frame ${frame}`;
  if (marked === frames) return;
  marked = frames;
  $("sightings").setAttribute("viewBox", `0 0 ${Math.max(1, frames.length - 1)} 1`);
  const marks = frames.map(([, , found], index) => (found ? `M${index - 0.5} 0h1v1h-1z` : ""));
  $("sightings").firstChild.setAttribute("d", marks.join(""));
}

slider.oninput = () => seek(slider.valueAsNumber);
$("stage").addEventListener("pointerdown", () => setPlaying(null));
viewer.onPhoto.push(() => setPlaying(null));
viewer.onRender.push(render);

define("viewer", "Clips", {
  play: ["k", "Play or pause", play],
  earlier: [",", "Previous, next frame", () => isClip() && seek(place() - 1), { repeats: true }],
  later: [".", "Previous, next frame", () => isClip() && seek(place() + 1), { repeats: true }],
});
