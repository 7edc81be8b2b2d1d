// Which rows the gallery shows, and in what order.

import { countOf, library, statusOf } from "./library.js";

export const choice = { filter: "all", unchecked: false, search: "", sort: "score" };

export const isUnchecked = (row) => !row.checked && !row.failed;

export const FILTERS = {
  all: () => true,
  found: (row) => countOf(row) > 0,
  empty: (row) => statusOf(row) === "empty",
  failed: (row) => Boolean(row.problem),
};

const plainly = (a, b) => (a < b ? -1 : Number(a > b));
const byTime = (sign) => (a, b) =>
  !a.taken - !b.taken || sign * plainly(a.taken?.slice(0, 19), b.taken?.slice(0, 19));
const naturally = new Intl.Collator(undefined, { numeric: true }).compare;

function doubt(row) {
  if (!isUnchecked(row)) return 2;
  return Math.min(1, ...row.scores.map((score) => Math.abs(score - row.threshold)));
}

const ORDERS = {
  score: (a, b) => b.best - a.best,
  doubt: (a, b) => doubt(a) - doubt(b),
  oldest: byTime(1),
  newest: byTime(-1),
  name: (a, b) => naturally(a.file, b.file),
};

let sorted = { key: "", rows: [] };

export function shownRows() {
  const key = `${choice.sort} ${library.edits}`;
  if (sorted.key !== key) {
    const order = (a, b) => ORDERS[choice.sort](a, b) || plainly(a.file, b.file);
    sorted = { key, rows: [...library.rows.values()].sort(order) };
  }
  const folded = (text) => text.normalize().toLowerCase();
  const words = folded(choice.search.trim());
  return sorted.rows.filter(
    (row) =>
      FILTERS[choice.filter](row) &&
      (!choice.unchecked || isUnchecked(row)) &&
      (!words || folded(row.file).includes(words)),
  );
}
