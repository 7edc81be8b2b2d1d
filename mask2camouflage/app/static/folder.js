// The result folder as a whole: its name and state, exports, and finding its originals again.

import { call, setup } from "./api.js";
import { define } from "./commands.js";
import { $, counted, number } from "./dom.js";
import { announce, library, onChange, sync } from "./library.js";
import { retryOriginal } from "./viewer.js";

const MOST_NOTES = 3;
const read = new Set(); // The notes that were dismissed.
const quoted = /^[\w/\\:.-]+$/.test(setup.folder) ? setup.folder : `"${setup.folder}"`;
const [exportForm, locateForm] = ["export-dialog", "locate-dialog"].map((id) =>
  $(id).querySelector("form"),
);

// Shows in the form how the work goes. `work` gives its last word, and whether that is a warning.
async function answer(form, button, meanwhile, work) {
  const say = (text, isWarning) => {
    form.querySelector(".answer").textContent = text;
    form.querySelector(".answer").classList.toggle("warning", Boolean(isWarning));
  };
  say(meanwhile);
  button.disabled = true;
  say(...(await work().catch((error) => [error.message, true])));
  button.disabled = false;
}

$("write-export").onclick = () =>
  answer(exportForm, $("write-export"), "Writing…", async () => {
    const { format, checked } = exportForm.elements;
    const { folder, missing } = await call("export", {
      format: format.value,
      checked: checked.checked,
    });
    const lack = missing
      ? ` It lacks the pictures of ${counted(missing, "file")} whose originals are out of reach.`
      : "";
    return [`Written to ${folder}.${lack}`, missing];
  });

locateForm.onsubmit = (event) => {
  event.preventDefault();
  answer(locateForm, locateForm.querySelector(".primary"), "Searching…", async () => {
    const { found, missing } = await call("locate", { folder: locateForm.folder.value });
    await sync();
    retryOriginal();
    return [
      `Found ${counted(found, "original")}. ${missing ? number(missing) : "None"} still missing.`,
      missing,
    ];
  });
};

function openExport() {
  const checked = [...library.rows.values()].filter((row) => row.checked && !row.video).length;
  $("train-text").textContent = checked
    ? `This fine-tunes on the ${counted(checked, "photo")} that you have checked, and on no other:`
    : "Once you have checked some photos, this fine-tunes on them:";
  exportForm.querySelector(".answer").textContent = "";
  $("export-dialog").showModal();
}

Object.assign($("folder"), { textContent: setup.folder, title: setup.folder });
$("predict-command").textContent = `mask2camouflage predict CARD --output ${quoted}`;
$("train-command").textContent =
  `python train_net.py --config-file dinov2_small_finetune --train-data ${quoted} OUTPUT_DIR output/mine`;
for (const button of document.querySelectorAll("[data-close]"))
  button.onclick = () => button.closest("dialog").close();

define("gallery", "Gallery", {
  export: ["t", "Tables and exports", openExport],
  locate: [null, "Say where the originals are", () => $("locate-dialog").showModal()],
});
onChange(() => {
  const { notes, writing, job } = library.state;
  $("saved").textContent = writing ? "Saved · updating tables…" : "";
  const unread = [...new Set([...notes, ...(job?.notes ?? [])])].filter((note) => !read.has(note));
  $("notes-text").textContent = unread.slice(0, MOST_NOTES).join("\n");
  $("notes").hidden = !unread.length;
  $("notes-dismiss").onclick = () => {
    unread.forEach((note) => read.add(note));
    announce();
  };
  $("open-export").disabled = !library.rows.size;
});
