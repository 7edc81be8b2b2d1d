// Dropped and chosen files: copying them in, and the progress of the job that follows.

import { call, request, setup } from "./api.js";
import { define } from "./commands.js";
import { $, complain, counted, number, percent, toast } from "./dom.js";
import { library, onChange, sync } from "./library.js";
import { modelChoice } from "./model.js";

const NAMED = 3; // Files of one kind that a message spells out.
const OUR_FOLDERS = ["overlays", "masks", "foreground", "exports"];
let copying = null; // {done, total, stopper}
let leftOut = "";
let dismissed = 0; // The round whose last word was read.

const isHidden = (name) =>
  name.split("/").some((part) => part.startsWith(".") || part === "__MACOSX");
const limitFor = (name) => setup.limits[name.toLowerCase().match(/\.[^.]*$/)?.[0]];
const isMedia = (name) => Boolean(limitFor(name));
const some = (texts, glue) =>
  texts.slice(0, NAMED).join(glue) + (texts.length > NAMED ? `${glue}…` : "");

function describe(job) {
  if (job.running && job.stopped) return "Stopping…";
  if (job.running && !job.total) {
    const model = library.state.loading;
    return model ? `Loading ${model}… Its first use includes a download.` : "Getting ready…";
  }
  const progress = `${number(job.done)} of ${counted(job.total, "file")}`;
  if (job.running && job.clip) {
    const advice = modelChoice().every
      ? ""
      : " To go faster, stop, and set the seconds between frames beside the model.";
    return `Looking: ${progress} done, and ${percent(job.share)} of ${job.clip}.${advice}`;
  }
  if (job.running) return `Looking: ${progress} done`;
  if (job.error) return `That did not work: ${job.error}`;
  const sentences = [
    job.stopped
      ? `Stopped${job.total ? ` after ${progress}` : ""}.`
      : `Looked at ${counted(job.done, "file")}.`,
    job.known && `${number(job.known)} had been done before.`,
    job.problems && `${number(job.problems)} could not be read, or only in part; see Failed.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function render() {
  const job = library.state.job?.round === dismissed ? null : library.state.job;
  const busy = Boolean(copying || job?.running);
  const text = copying
    ? `Copying: ${number(copying.done)} of ${counted(copying.total, "file")}`
    : job && describe(job);
  $("job").hidden = !text && !leftOut;
  $("job").classList.toggle("warning", !busy && Boolean(leftOut || job?.error || job?.problems));
  $("job-text").textContent = [text, leftOut].filter(Boolean).join("\n");
  $("job-stop").hidden = $("job-progress").hidden = !busy;
  $("job-dismiss").hidden = busy;
  $("job-resume").hidden = busy || !(job?.stopped || job?.error);
  $("job-resume").textContent = job?.error ? "Try again" : "Continue";
  const { done, total, share = 0 } = copying ?? job ?? {};
  if (total) $("job-progress").value = (done + share) / total;
  else $("job-progress").removeAttribute("value");
}

async function copy(files, drop) {
  const { signal } = copying.stopper;
  const refusals = [];
  for (const [name, body] of files) {
    const address = `uploads/${drop}?${new URLSearchParams({ name })}`;
    const limit = limitFor(name); // The server refuses too, but a browser first sends it all.
    if (body.size > limit)
      refusals.push(`${name}: is over ${limit / 1e6} MB; give it to \`predict\` instead`);
    else {
      await request(address, { method: "PUT", body, signal }).catch(({ message }) =>
        refusals.push(message.startsWith(name) ? message : `${name}: ${message}`),
      );
    }
    if (signal.aborted) return call("discard_drop", { drop });
    copying.done++;
    render();
  }
  if (refusals.length) {
    leftOut =
      `${leftOut}\n${counted(refusals.length, "file")} could not be added:\n${some(refusals, "\n")}`.trim();
  }
  await call(refusals.length < files.length ? "predict_drop" : "discard_drop", {
    drop,
    ...modelChoice(),
  });
}

// A dropped card may hold a result folder, whose pictures would count each animal again.
function withoutResults(given) {
  const ours = given
    .filter(([name]) => name.endsWith("/predictions.json"))
    .flatMap(([name]) => OUR_FOLDERS.map((kind) => name.replace(/[^/]*$/, `${kind}/`)));
  return given.filter(([name]) => !ours.some((folder) => name.startsWith(folder)));
}

// Each of `given` is a name, with its folders, and a File.
async function add(given) {
  if (copying) return toast("Wait until the files in hand are copied, then add these.", true);
  const visible = withoutResults(given).filter(([name]) => !isHidden(name));
  const files = visible.filter(([name]) => isMedia(name));
  const others = visible.map(([name]) => name).filter((name) => !isMedia(name));
  leftOut = others.length ? `Skipped, as neither photo nor clip: ${some(others, ", ")}` : "";
  if (files.length) {
    copying = { done: 0, total: files.length, stopper: new AbortController() };
    render();
    await call("begin_drop")
      .then(({ drop }) => copy(files, drop))
      .catch(complain);
    await sync();
    copying = null;
  } else {
    leftOut ||= "There were no photos or clips in that.";
  }
  render();
}

async function filesIn(entry) {
  const promised = (method) => new Promise(method);
  if (entry.isFile) return [[entry.fullPath.slice(1), await promised(entry.file.bind(entry))]];
  const [reader, found] = [entry.createReader(), []];
  // A folder comes in pages, and an empty one ends it.
  for (let page; (page = await promised(reader.readEntries.bind(reader))).length;) {
    for (const child of page) if (!isHidden(child.name)) found.push(await filesIn(child));
  }
  return found.flat();
}

async function dropped({ items }) {
  const lists = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : [[file.name, file]];
    });
  await add((await Promise.all(lists)).flat());
}

addEventListener("dragover", (event) => {
  event.preventDefault();
  $("drop-veil").hidden = !event.dataTransfer.types.includes("Files");
});
addEventListener("dragleave", (event) => ($("drop-veil").hidden ||= !event.relatedTarget));
addEventListener("drop", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop-veil").hidden = true;
  dropped(event.dataTransfer).catch(complain);
  if (!$("viewer").hidden) toast("Adding them. The gallery shows the progress.");
});
addEventListener("beforeunload", (event) => copying && event.preventDefault());

for (const chooser of [$("file-chooser"), $("folder-chooser")]) {
  chooser.onchange = () => {
    add([...chooser.files].map((file) => [file.webkitRelativePath || file.name, file]));
    chooser.value = "";
  };
}
$("job-stop").onclick = () =>
  copying ? copying.stopper.abort() : call("stop").then(sync, complain);
$("job-resume").onclick = () => call("resume", modelChoice()).then(sync, complain);
$("job-dismiss").onclick = () => {
  [dismissed, leftOut] = [library.state.job?.round, ""];
  render();
};
define("gallery", "Gallery", {
  add: ["i", "Add photos or clips", () => $("file-chooser").click()],
  addFolder: [null, "Add a folder", () => $("folder-chooser").click()],
});
onChange(render);
