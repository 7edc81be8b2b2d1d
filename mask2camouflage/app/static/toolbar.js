// Filters, order and threshold, with their counts.

import { call, setup } from "./api.js";
import { define } from "./commands.js";
import { $, clamp, complain, counted, html, number, percent, toast } from "./dom.js";
import { announce, countOf, library, onChange, sync } from "./library.js";
import { FILTERS, choice, isUnchecked } from "./selection.js";

const BARS = 32;
const SETTLE_MS = 250; // Arrow keys change the slider many times a second.
const slider = Object.assign($("threshold-slider"), { min: setup.faint });
const filters = [...$("filters").children];

export function choose(changes) {
  Object.assign(choice, changes);
  $("search").value = choice.search;
  $("gallery").scrollTop = 0;
  announce();
}

function drawHistogram(rows, threshold) {
  const heights = Array(BARS).fill(0);
  const barOf = (score) => (BARS * (score - setup.faint)) / (slider.max - setup.faint);
  for (const { scores } of rows) {
    if (scores.length) heights[clamp(Math.floor(barOf(scores[0])), 0, BARS - 1)]++;
  }
  const tallest = Math.max(1, ...heights);
  const bars = heights.map((height, index) => {
    const bar = html("i", { class: index + 0.5 >= barOf(threshold) ? "counts" : "" });
    bar.style.height = `${100 * Math.sqrt(height / tallest)}%`;
    return bar;
  });
  $("histogram").replaceChildren(...bars);
}

function render() {
  const rows = [...library.rows.values()];
  $("toolbar").hidden = !rows.length;
  for (const button of filters) {
    button.setAttribute("aria-pressed", button.dataset.filter === choice.filter);
    button.querySelector("b").textContent = number(
      rows.filter(FILTERS[button.dataset.filter]).length,
    );
  }
  const left = rows.filter(FILTERS[choice.filter]).filter(isUnchecked).length;
  $("unchecked").setAttribute("aria-pressed", choice.unchecked);
  $("unchecked").querySelector("b").textContent = number(left);

  // `predict --threshold` sets it for its own files only.
  const used = new Set(rows.map((row) => row.threshold));
  const threshold = library.trial ?? (used.size === 1 ? [...used][0] : library.state.threshold);
  slider.value = threshold;
  $("threshold-value").textContent =
    used.size > 1 && library.trial === null ? "mixed" : percent(threshold);
  drawHistogram(rows, threshold);

  const finds = rows.reduce((sum, row) => sum + countOf(row), 0);
  const checked = rows.filter((row) => row.checked).length;
  $("summary").replaceChildren(
    html("b", {}, counted(finds, "find")),
    ` in ${number(rows.filter(FILTERS.found).length)} of ${counted(rows.length, "file")}`,
    ` · ${number(checked)} checked`,
  );
}

async function saveThreshold() {
  const threshold = library.trial;
  const { short } = (await call("set_threshold", { threshold }).catch(complain)) ?? {};
  if (short)
    toast(
      `No finds so faint were kept for ${counted(short, "file")}. To get them, have the model look again.`,
      true,
    );
  await sync();
  if (library.trial === threshold) library.trial = null;
  announce();
}

let timer;
slider.oninput = () => {
  library.trial = slider.valueAsNumber;
  clearTimeout(timer);
  timer = setTimeout(saveThreshold, SETTLE_MS);
  announce();
};
for (const button of filters) button.onclick = () => choose({ filter: button.dataset.filter });
$("search").oninput = () => choose({ search: $("search").value });
$("search").onkeydown = ({ key }) =>
  ["Enter", "Escape"].includes(key) && setTimeout(() => $("search").blur());
$("sort").onchange = () => choose({ sort: $("sort").value });

define("gallery", "Gallery", {
  unchecked: ["u", "Only the unchecked", () => choose({ unchecked: !choice.unchecked })],
  search: ["/", "Search names", () => $("search").focus()],
});
onChange(render);
