// Making elements and words. Text goes in as text nodes only, so that a name is never markup.

const TOAST_MS = 3000;
const WARNING_MS = 9000;

export const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `icons.svg#${name}` }));

export function place(node, pixels) {
  for (const [key, value] of Object.entries(pixels)) node.style[key] = `${value}px`;
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
// Rounded down, so that a score just under the threshold does not read as reaching it.
export const percent = (score) => `${Math.floor(score * 100 + 1e-9)}%`;
// As the camera's clock showed it.
export const clockTime = (taken) => taken?.slice(0, 19).replace("T", " ") ?? "";

let toastTimer;

export function toast(text, warning = false) {
  if (!warning && $("toast").matches(".warning:not([hidden])")) return;
  Object.assign($("toast"), {
    textContent: text,
    hidden: false,
    className: warning ? "warning" : "",
  });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), warning ? WARNING_MS : TOAST_MS);
}

export const complain = (error) => toast(error.message, true);
