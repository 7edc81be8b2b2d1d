// Choosing the model, and how closely it looks.

import { call, setup } from "./api.js";
import { define } from "./commands.js";
import { $, complain, html } from "./dom.js";
import { library, sync } from "./library.js";

const ABOUT = new Map([
  ["dinov2_small", "The fastest"],
  ["dinov2_base", "More accurate, and slower"],
  ["dinov2_large", "The most accurate, and slow without a GPU"],
  ["stanet/dinov2_small", "For outlines, not counts: animals near each other are one find"],
]);
const form = $("model-dialog").querySelector("form");

const numberIn = (input) => (input.value && input.validity.valid ? input.valueAsNumber : null);

export const modelChoice = () => ({
  model: new FormData(form).get("model"),
  smallest: numberIn(form.smallest),
  every: numberIn(form.every),
});

function option(name) {
  const radio = html("input", { type: "radio", name: "model", value: name });
  radio.checked = name === setup.choice.model;
  const about = ABOUT.get(name) ?? "Named on the command line";
  return html("label", {}, radio, html("span", {}, html("b", {}, name), html("small", {}, about)));
}

function showName() {
  const { model } = modelChoice();
  $("model-name").textContent = ABOUT.has(model) ? model : model.split(/[\\/]/).at(-1);
}

function open() {
  $("again").disabled = !library.rows.size;
  $("model-dialog").showModal();
}

$("models").replaceChildren(...setup.models.map(option));
form.smallest.value = setup.choice.smallest ?? "";
form.onchange = showName;
form.onsubmit = ({ submitter }) => {
  if (submitter === $("again")) call("predict_again", modelChoice()).then(sync, complain);
};
showName();
define("gallery", "Gallery", { model: ["m", "Choose the model", open] });
