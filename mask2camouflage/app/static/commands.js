// One table behind the keys, the buttons that name a `data-command`, and the list of shortcuts.

import { $, html, icon } from "./dom.js";

const KEY_NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  " ": "Space",
};
const SAME_KEYS = { "=": "+", Delete: "x" };
const commands = new Map();

// `scope` is "gallery", "viewer" or "all". Each entry is [key, label, run, options].
// Options: `repeats` while the key is held, and `release`, which is called when it is let go.
export function define(scope, group, entries) {
  for (const [name, [key, label, run, options]] of Object.entries(entries)) {
    commands.set(name, { scope, group, key, label, run, ...options });
  }
}

export const buttonsFor = (name) => document.querySelectorAll(`[data-command="${name}"]`);
export const setPressed = (name, on) =>
  buttonsFor(name).forEach((b) => b.setAttribute("aria-pressed", on));
export const setEnabled = (name, on) => buttonsFor(name).forEach((b) => (b.disabled = !on));

const keyName = (key) => KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
const keyCap = (key) => html("kbd", { "aria-hidden": true }, keyName(key));

function commandFor(event) {
  const plain = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const scopes = ["all", $("viewer").hidden ? "gallery" : "viewer"];
  const key = SAME_KEYS[plain] ?? plain;
  return [...commands.values()].find(
    (command) => command.key === key && scopes.includes(command.scope),
  );
}

// Whether the key belongs to the browser, or to the control that has the focus.
function isTaken({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  if (document.querySelector("dialog[open]")) return true;
  if (ctrlKey !== altKey || metaKey) return altKey || shiftKey || key !== "z"; // Both is AltGr.
  if (target.matches("input:not([type=range])")) return key !== "ArrowDown";
  if (target.matches("select")) return key.length > 1 || key === " ";
  if (target.matches("input")) return key.startsWith("Arrow");
  return target.matches("button, a") && (key === "Enter" || key === " ");
}

function listShortcuts() {
  const groups = new Map();
  for (const { group, key, label } of commands.values()) {
    if (!key) continue;
    const lines = groups.get(group) ?? groups.set(group, new Map()).get(group);
    lines.set(label, [...(lines.get(label) ?? []), key]);
  }
  const line = ([label, keys]) =>
    html("p", { class: "row" }, html("span", { class: "grow" }, label), ...keys.map(keyCap));
  const section = ([group, lines]) =>
    html("section", {}, html("h3", {}, group), ...[...lines].map(line));
  $("shortcuts").replaceChildren(...[...groups].map(section));
}

export function connectCommands() {
  define("all", "Anywhere", {
    help: ["?", "Keyboard shortcuts", () => $("help-dialog").showModal()],
  });
  listShortcuts();
  for (const button of document.querySelectorAll("[data-command]")) {
    const { key, label, title = label, run } = commands.get(button.dataset.command);
    button.title = key ? `${title} (${keyName(key)})` : title;
    if (!button.childNodes.length) button.setAttribute("aria-label", title);
    if ("kbd" in button.dataset) button.append(keyCap(key));
    button.onclick = () => run();
  }
  for (const node of document.querySelectorAll("[data-icon]"))
    node.prepend(icon(node.dataset.icon));

  addEventListener("keydown", (event) => {
    const command = !isTaken(event) && commandFor(event);
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || command.repeats) command.run();
  });
  addEventListener("keyup", (event) => commandFor(event)?.release?.());
  // A control that was clicked must not keep Enter, Space and the arrows for itself.
  $("viewer").addEventListener(
    "mousedown",
    (event) => event.target.closest("button") && event.preventDefault(),
  );
  $("viewer").addEventListener("pointerup", () => setTimeout(() => $("viewer").focus()));
}
