// One group: the line that is always shown, and what opens under it.

/** @import { FoundKey, Group, Level, Line, List, State } from "./api" */
import { ago, count, element, fromNow, noRowLink, number, span, time } from "./view.js";

/** @type {[State, string][]} */
const STATES = [
  ["fresh", "fresh"],
  ["not_found", "no row"],
  ["stale", "stale"],
  ["missing", "missing"],
  ["foreign", "foreign"],
];

/** @type {Record<Level, string>} */
const LEVELS = { warm: "Warm", warming: "Warming", attention: "Attention", failing: "Failing" };

/** @type {Record<FoundKey["standing"], string>} */
const STANDINGS = {
  listed: "is listed by this group",
  excluded: "is excluded, and is never loaded",
  not_listed_now: "is in a list of this group, but is not kept warm by it now",
  unlisted: "fits this group, but is in no list",
};

/** @param {Line} line */
export function headline({ name, key, level, keys, paused, found }) {
  const bar = element("span", "coverage");
  for (const [state] of STATES.filter(([state]) => keys[state])) {
    const part = bar.appendChild(element("i", state));
    part.style.flexGrow = String(keys[state]);
  }
  const listed = STATES.reduce((sum, [state]) => sum + (keys[state] ?? 0), 0);
  const [fresh, noRow] = [keys.fresh ?? 0, keys.not_found ?? 0];
  const share = `${number(fresh)} of ${number(listed)} warm${noRow ? `, ${number(noRow)} no row` : ""}`;
  const isIdle = !listed && level === "warm";
  return [
    element("span", "name", element("b", "", name), element("code", "", key)),
    bar,
    element("span", "share", listed ? share : "no keys listed"),
    element("span", `badge ${isIdle ? "closed" : level}`, paused ? "Paused" : isIdle ? "Idle" : LEVELS[level]),
    ...(found ? [foundKey(found)] : []),
  ];
}

/** @param {FoundKey} found */
function foundKey({ key, standing, command }) {
  const words = [element("code", "", key), ` ${STANDINGS[standing]}.`];
  return element("span", "found", ...words, element("code", "command", command));
}

/**
 * @param {Group} group
 * @param {number} now
 * @param {number | null} rate Keys a second, or null until there are two readings.
 */
export function body(group, now, rate) {
  return [
    section("Time until keys go stale", chart(group)),
    section("Keys", facts(group, now, rate)),
    element("div", "", section("Lists", lists(group, now)), ...coming(group, now)),
    ...namedIds(group),
    ...failures(group, now),
  ];
}

/**
 * @param {string} title
 * @param {Node} content
 * @param {string} classes
 */
const section = (title, content, classes = "") => element("section", classes, element("h2", "", title), content);

/** @param {Group} group */
function chart(group) {
  const step = group.ttl / group.time_left.length;
  const tallest = Math.max(1, ...group.time_left);
  const bars = element("div", "bars");
  group.time_left.forEach((keys, place) => {
    const bar = bars.appendChild(element("i", keys ? "some" : ""));
    bar.style.height = `${(100 * keys) / tallest}%`;
    bar.title = `${count(keys, "key")} with ${span(place * step)} to ${span((place + 1) * step)} left`;
  });
  const due = bars.appendChild(element("span", "due", "due to reload"));
  due.style.width = `${(100 * group.refresh_ahead) / group.ttl}%`;
  const axis = [0, group.ttl / 2, group.ttl].map((at) => element("span", "", at ? span(at) : "now"));
  return element("div", "", bars, element("div", "axis", ...axis));
}

/**
 * @param {Group} group
 * @param {number} now
 * @param {number | null} rate
 */
function facts(group, now, rate) {
  /** @type {(label: string, value: string, state?: string) => Node[]} */
  const fact = (label, value, state) => [
    element("dt", "", state && element("i", `dot ${state}`), label),
    element("dd", "", value),
  ];
  const keys = { ...group.keys, missing: group.keys.missing - group.unknown };
  const states = STATES.filter(([state]) => state === "fresh" || keys[state] > 0);
  const soonest = group.soonest_expiry;
  const reads = group.reads;
  const about = reads && reads.sampled < reads.read + reads.unread ? "about " : "";
  const rows = [
    ...states.map(([state, label]) => fact(label, number(keys[state]), state)),
    group.unknown > 0 && fact("not known", number(group.unknown), "missing"),
    group.stale_gone_at !== null && fact("first stale key gone", fromNow(group.stale_gone_at, now)),
    group.excluded > 0 && fact("excluded", number(group.excluded)),
    group.backlog > 0 && fact("waiting to load", number(group.backlog)),
    soonest !== null && soonest > now && fact("least time left", span(soonest - now)),
    fact("refreshed here", rate === null ? "…" : `${number(rate)}/s`),
    reads !== null && fact(`read within ${span(reads.window)}`, about + number(reads.read)),
    reads !== null && fact("not read", about + number(reads.unread)),
    reads !== null && fact("expiries prevented here", about + number(reads.expiries_prevented)),
    group.flip_lag !== null && fact("last cutover took", span(group.flip_lag)),
    group.changes !== null && fact("database changes", following(group.changes)),
    fact("origin", group.origin ?? "none: only extends"),
  ];
  return element("dl", "", ...rows.flat());
}

/** @param {NonNullable<Group["changes"]>} changes */
function following({ up, lag }) {
  if (!up) return "not followed";
  return lag < 1000 ? "followed" : `${span(lag)} behind`;
}

/**
 * @param {Level | "closed"} level
 * @param {string} title
 * @param {string} aside
 * @param {...(string | null)} errors
 */
function entry(level, title, aside, ...errors) {
  const notes = errors.map((error) => error && element("p", "error", error));
  const words = element("div", "", title, element("small", "", aside), ...notes);
  return element("li", level, element("i", "dot"), words);
}

/**
 * @param {Group} group
 * @param {number} now
 */
function lists(group, now) {
  if (!group.lists.length) return element("p", "quiet", "None: the keys are in the config.");
  return element("ul", "entries", ...group.lists.map((each) => list(each, now)));
}

/**
 * @param {List} list
 * @param {number} now
 */
function list(list, now) {
  const window = (list.from ?? now) > now ? "not open yet" : (list.until ?? Infinity) <= now ? "closed" : "";
  const aside = [
    list.loaded ? count(list.size, "id") : "never loaded",
    list.bad_ids > 0 && `${number(list.bad_ids)} bad`,
    window,
    list.last_success !== null && `read ${ago(now - list.last_success)}`,
  ];
  /** @type {Level | "closed"} */
  let level = window ? "closed" : "warm";
  if (list.error || list.bad_ids) level = "attention";
  if (!list.loaded) level = list.error ? "failing" : "warming";
  return entry(level, list.label, aside.filter(Boolean).join(" · "), list.error, ...list.bad_id_samples.slice(0, 3));
}

/**
 * @param {Group} group
 * @param {number} now
 */
function coming(group, now) {
  const events = [
    { at: group.next_cutover ?? 0, what: "Cutover" },
    ...group.lists.flatMap((list) => [
      { at: list.from ?? 0, what: `${list.label} opens` },
      { at: list.until ?? 0, what: `${list.label} closes` },
    ]),
  ];
  const next = events.filter(({ at }) => at > now).sort((a, b) => a.at - b.at);
  const rows = next.slice(0, 5).map(({ at, what }) => entry("warming", what, `${fromNow(at, now)} · ${time(at)}`));
  return rows.length ? [section("Coming", element("ul", "entries", ...rows))] : [];
}

/** @param {Group} group */
function namedIds(group) {
  const rows = STATES.flatMap(([state, label]) => {
    const ids = (group.examples[state] ?? []).filter(Boolean);
    const more = group.keys[state] - ids.length;
    const names = element("code", "", `${ids.join(", ")}${more > 0 ? ` and ${number(more)} more` : ""}`);
    const all = state === "not_found" ? [" ", noRowLink(group.name)] : [];
    return ids.length ? [element("p", "ids", element("i", `dot ${state}`), `${label}: `, names, ...all)] : [];
  });
  // Keys that were never seen, as when Redis is away, are not known to be missing.
  return rows.length && !group.unknown ? [section("Ids that are not fresh", element("div", "", ...rows), "wide")] : [];
}

/**
 * @param {Group} group
 * @param {number} now
 */
function failures(group, now) {
  const rows = [...group.failures].reverse().map(({ at, count: times, example_id: id, message }) => {
    const aside = `${count(times, "failed attempt")}${id && `, such as id ${id}`}`;
    return entry(now - at < 30000 ? "failing" : "closed", ago(now - at), aside, message);
  });
  return rows.length ? [section("Recent failures", element("ul", "entries", ...rows), "wide")] : [];
}
