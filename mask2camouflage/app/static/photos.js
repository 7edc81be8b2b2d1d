// Fetching photos' finds and pictures, and keeping the latest, so that the next is there at once.

import { call } from "./api.js";

function remembering(size) {
  const kept = new Map();
  const get = (key, make) => {
    const promise = kept.get(key) ?? make();
    kept.delete(key);
    kept.set(key, promise);
    if (kept.size > size) kept.delete(kept.keys().next().value);
    promise.catch(() => kept.delete(key));
    return promise;
  };
  return get;
}

const details = remembering(300);
const pictures = { preview: remembering(24), full: remembering(4) };

export const stateOf = (row) => `${row.id} ${row.version} ${row.threshold}`;

async function fetchDetail(row, frame) {
  // A long clip's list of frames is fetched once, and not with each of them.
  const { frames, version } = row.video && frame !== null ? await detailOf(row) : {};
  return { frames, ...(await call("photo", { id: row.id, frame, version })) };
}

// With no `frame`, a clip gives that of its best find.
export const detailOf = (row, frame = null) =>
  details(`${stateOf(row)} ${row.video && frame}`, () => fetchDetail(row, frame));

export const addressOf = (row, frame, kind) =>
  `pictures/${row.id}/${frame}/${kind}.jpg?${row.version.split(".")[0]}`;

export function pictureOf(row, frame, kind) {
  const src = addressOf(row, frame, kind);
  const load = (resolve, reject) => {
    const image = Object.assign(new Image(), { src, alt: row.file, onerror: reject });
    // Decoding ahead spares a blank moment. Browsers decline it for very large pictures.
    image.onload = () =>
      image
        .decode()
        .catch(() => {})
        .then(() => resolve(image));
  };
  return pictures[kind](src, () => new Promise(load));
}

// The finds, and a preview if there is one.
export async function firstLook(row, frame = null) {
  const preview = (at) => (row.failed ? null : pictureOf(row, at, "preview").catch(() => null));
  if (!row.video) return Promise.all([detailOf(row), preview(0)]);
  const detail = await detailOf(row, frame);
  return [detail, await preview(detail.frame)];
}
