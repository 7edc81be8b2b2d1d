// How a find is drawn and named.

import { svg } from "./dom.js";
import { Mask } from "./mask.js";

export const maskOf = (photo, find) => new Mask(photo.width, photo.height, find?.mask);

export const lookOf = (find) => (find.track ? find.verdict || "unchecked" : "uncounted");

// A dark line under the bright one, so that it shows on any ground.
export const outline = (d, classes) =>
  svg("g", { class: `outline ${classes}` }, svg("path", { d }), svg("path", { d }));

export const pathOf = (photo, find) => (find.path ??= maskOf(photo, find).path());

export const countsHere = (find) => Boolean(find.track && find.mask);
