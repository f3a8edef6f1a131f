// Asks the service for its verdict again and again, and shows it.

/** @import { Group, Level, Problem, Status } from "./api" */
import { body, headline, warmKeys } from "./group.js";
import { ago, count, element, number, patch } from "./view.js";

const POLL = 1000;
/** A verdict of this age is withdrawn. */
const PATIENCE = 5000;
/** Refresh rates are averaged over this long. */
const RATE_WINDOW = 60000;
/** Groups are shown this many at a time. */
const PAGE = 50;
/** Up to this many groups start opened. */
const FEW = 4;
/** @type {Level[]} */
const WORST_FIRST = ["failing", "attention", "warming", "warm"];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

/** @type {Status | null} */
let status = null;
let heardAt = Date.now();
let limit = PAGE;
/** @type {{ now: number, refreshes: Map<string, number> }[]} */
let readings = [];
/** @type {Map<string, { card: HTMLDetailsElement, head: Element, rest: Element }>} */
const cards = new Map();

/**
 * @param {Level} level
 * @param {string} summary
 * @param {string} totals
 * @param {Problem[]} problems
 */
function showVerdict(level, summary, totals, problems) {
  document.title = `${summary} · keepwarm`;
  byId("verdict").className = level;
  patch(byId("summary"), [new Text(summary)]);
  patch(byId("totals"), [new Text(totals)]);
  // What passes in a moment gets no line of its own, so that the page does not jump.
  const lasting = problems.filter((problem) => problem.level !== "warming");
  patch(byId("problems"), lasting.map(problemLine));
}

/**
 * @param {Problem} problem
 * @param {number} place The first problem is the headline already.
 */
function problemLine({ level, summary, detail, groups, more_groups: more }, place) {
  const where = groups.length > 0 && `${groups.join(", ")}${more ? ` and ${number(more)} more` : ""}`;
  const title = place > 0 ? [summary, where && element("small", "", where)] : [where && `In ${where}`];
  const words = [...title, detail && element("code", "error", detail)];
  return element("li", level, element("i", "dot"), element("div", "", ...words));
}

/** @param {Status} status */
function showParts({ groups, problems, now, config_loaded_at: loadedAt }) {
  const origins = new Set(groups.flatMap((group) => group.origin ?? [])).size;
  const lists = groups.reduce((sum, group) => sum + group.lists.length, 0);
  /** @type {[Problem["part"], string, string][]} */
  const parts = [
    ["redis", "Redis", "Connected"],
    ["origins", "Origins", origins ? `${number(origins)} in use, no failing loads` : "None in use"],
    ["lists", "Lists", lists ? `${number(lists)} loaded` : "None in use"],
    ["config", "Config", `Loaded ${ago(now - loadedAt)}`],
  ];
  const tiles = parts.map(([part, title, well]) => {
    const problem = problems.find((problem) => problem.part === part);
    const heading = element("b", "", element("i", "dot"), title);
    return element("li", problem?.level ?? "warm", heading, element("span", "", problem?.summary ?? well));
  });
  patch(byId("parts"), tiles);
}

/**
 * @param {Group} group
 * @param {number} now
 */
function rateOf(group, now) {
  const before = readings[0]?.refreshes.get(group.name);
  const seconds = (now - (readings[0]?.now ?? now)) / 1000;
  return before === undefined || seconds <= 0 ? null : (group.refreshes - before) / seconds;
}

/**
 * @param {Group} group
 * @param {boolean} open Whether a new card starts opened.
 * @param {number} now
 */
function cardOf(group, open, now) {
  let parts = cards.get(group.name);
  if (!parts) {
    const [head, rest] = [element("summary", ""), element("div", "body")];
    parts = { card: /** @type {HTMLDetailsElement} */ (element("details", "", head, rest)), head, rest };
    parts.card.open = open;
    parts.card.addEventListener("toggle", showGroups);
    cards.set(group.name, parts);
  }
  patch(parts.head, headline(group));
  patch(parts.rest, parts.card.open ? body(group, now, rateOf(group, now)) : []);
  return parts.card;
}

function showGroups() {
  if (!status) return;
  const { groups, now } = status;
  filter.hidden = groups.length <= FEW;
  const wanted = filter.hidden ? "" : filter.value.trim().toLowerCase();
  const found = groups.filter(({ name, key, origin }) =>
    `${name} ${key} ${origin ?? ""}`.toLowerCase().includes(wanted),
  );
  // A group does not move up for being cold for a moment.
  const rank = (/** @type {Group} */ group) => Math.min(WORST_FIRST.indexOf(group.level), 2);
  const shown = found.sort((a, b) => rank(a) - rank(b)).slice(0, limit);

  const holder = byId("groups");
  shown.forEach((group, place) => {
    const card = cardOf(group, groups.length <= FEW || place === 0, now);
    if (holder.children[place] !== card) holder.insertBefore(card, holder.children[place] ?? null);
  });
  while (holder.children.length > shown.length) holder.lastChild?.remove();
  byId("more").hidden = shown.length === found.length;
  const isAll = shown.length === groups.length;
  byId("shown").textContent = isAll ? "" : `Showing ${number(shown.length)} of ${count(groups.length, "group")}`;
}

/** @param {Status} heard */
function show(heard) {
  const { groups, now } = heard;
  const last = readings.at(-1)?.refreshes;
  const hasRestarted = groups.some((group) => group.refreshes < (last?.get(group.name) ?? 0));
  readings = hasRestarted ? [] : readings.filter((reading) => reading.now >= now - RATE_WINDOW);
  readings.push({ now, refreshes: new Map(groups.map((group) => [group.name, group.refreshes])) });
  [status, heardAt] = [heard, Date.now()];

  const warm = groups.reduce((sum, group) => sum + warmKeys(group), 0);
  const listed = groups.reduce((sum, group) => sum + group.listed, 0);
  const totals = `${number(warm)} of ${count(listed, "key")} warm, in ${count(groups.length, "group")}`;
  showVerdict(heard.level, heard.summary, totals, heard.problems);
  byId("about").textContent = heard.shard === "0/1" ? heard.version : `${heard.version} · shard ${heard.shard}`;
  byId("report").className = "";
  showParts(heard);
  showGroups();
}

function showSilence() {
  const since = status ? `What is below was true ${ago(Date.now() - heardAt)}. ` : "";
  showVerdict("failing", "keepwarm is not answering", `${since}This page keeps trying.`, []);
  byId("report").className = "outdated";
}

async function poll() {
  try {
    const reply = await fetch("api/status", { signal: AbortSignal.timeout(PATIENCE) });
    if (!reply.ok) throw new Error(reply.statusText);
    show(await reply.json());
  } catch {
    showSilence();
  }
  setTimeout(poll, POLL);
}

filter.addEventListener("input", () => {
  limit = PAGE;
  showGroups();
  if (filter.value) byId("groups").firstElementChild?.setAttribute("open", "");
});
byId("more").addEventListener("click", () => {
  limit += PAGE;
  showGroups();
});
// A browser slows or freezes a hidden tab, which must not come back showing an old green.
document.addEventListener("visibilitychange", () => {
  if (document.hidden || Date.now() - heardAt < PATIENCE || byId("report").className) return;
  showVerdict("warming", "Asking keepwarm…", "", []);
  byId("report").className = "outdated";
});
poll();
