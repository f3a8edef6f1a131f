// Elements and words. Whatever the server says enters the page as a text node, and in no other way.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * Gives `parent` these children, and changes only what differs, so that an update does not undo a selection.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function patch(parent, children) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    if (!old) {
      parent.append(child);
    } else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) {
      patch(old, [...child.childNodes]);
    } else if (!old.isEqualNode(child)) {
      old.replaceWith(child);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @type {string | undefined} */
let configuredZone;
/** @param {string | null} zone */
export function setZone(zone) {
  configuredZone = zone ?? undefined;
}

/** @param {number} value */
export const number = (value) => numbers.format(value < 100 ? value : Math.round(value));

/**
 * @param {number} instant
 * @param {string} [timeZone] Without one, the browser's.
 */
function clock(instant, timeZone) {
  // Swedish writes a time as the config does: 2027-11-11 00:00.
  return new Date(instant).toLocaleString("sv", { timeZone, dateStyle: "short", timeStyle: "short" });
}

/**
 * In the config's zone, and in the browser's if that reads otherwise.
 * @param {number} instant
 */
export function time(instant) {
  const here = `${clock(instant)} ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  if (!configuredZone) return here;
  try {
    const there = clock(instant, configuredZone);
    return `${there} ${configuredZone}${there === clock(instant) ? "" : ` (your time: ${here})`}`;
  } catch {
    // The browser does not know the zone.
    return here;
  }
}

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * A span in its two largest units.
 * @param {number} millis
 */
export function span(millis) {
  const seconds = Math.max(0, millis) / 1000;
  if (seconds < 60) return `${number(seconds < 10 ? seconds : Math.floor(seconds))}s`;
  const [large, small, big, little] =
    seconds < 3600 ? [60, 1, "m", "s"] : seconds < 172800 ? [3600, 60, "h", "m"] : [86400, 3600, "d", "h"];
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)}${big}${rest ? ` ${rest}${little}` : ""}`;
}

/** @param {number} millis */
export const ago = (millis) => (millis < 2000 ? "just now" : `${span(millis - (millis % 1000))} ago`);

/**
 * @param {number} instant
 * @param {number} now
 */
export const fromNow = (instant, now) => (instant > now ? `in ${span(instant - now)}` : ago(now - instant));

/**
 * @param {string} path
 * @param {string} words
 */
export function link(path, words) {
  const made = element("a", "", words);
  made.setAttribute("href", path);
  return made;
}

/**
 * @param {string} group
 * @param {string} [list] A coming list.
 */
export const noRowLink = (group, list) =>
  link(`api/no-row?${new URLSearchParams(list ? { group, list } : { group })}`, "All ids with no row");
