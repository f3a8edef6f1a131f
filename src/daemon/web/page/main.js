// Asks the service for its verdict again and again, and shows it.

/** @import { Level, Line, Overview, Problem } from "./api" */
import { body, headline } from "./group.js";
import { problemLine } from "./problem.js";
import { ago, count, element, number, patch, setZone } from "./view.js";

const POLL = 1000;
/** A verdict of this age is withdrawn. */
const PATIENCE = 5000;
/** Refresh rates are averaged over this long. */
const RATE_WINDOW = 60000;
/** Groups are shown this many at a time. */
const PAGE = 50;
/** Up to this many groups open by themselves. */
const FEW = 4;

/**
 * @typedef {object} Card
 * @property {HTMLDetailsElement} card
 * @property {Element} head
 * @property {Element} rest
 * @property {boolean} isFaulty
 * @property {{ now: number, refreshes: number }[]} readings
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

let hasHeard = false;
let heardAt = Date.now();
let limit = PAGE;
/** The filter that the groups on the screen were found with. */
let shownFilter = "";
/** Counts the requests, so that only the newest is shown. */
let asked = 0;
let timer = 0;
/** @type {Map<string, Card>} */
let cards = new Map();

/**
 * @param {Level} level
 * @param {string} summary
 * @param {string} totals
 * @param {Node[]} lines
 */
function showVerdict(level, summary, totals, lines) {
  document.title = `${summary} · keepwarm`;
  byId("verdict").className = level;
  patch(byId("summary"), [new Text(summary)]);
  patch(byId("totals"), [new Text(totals)]);
  patch(byId("problems"), lines);
}

/** @param {Overview} overview */
function problemLines({ problems, notes, now }) {
  // What passes in a moment gets no line of its own, so that the page does not jump.
  const lasting = problems.filter((problem) => problem.level !== "warming" || problem.command);
  return [...lasting, ...notes].map((problem) => problemLine(problem, problem === problems[0], now));
}

/** @param {Overview} overview */
function showParts({ totals: { origins, lists }, problems, now, config_loaded_at: loadedAt }) {
  /** @type {[Problem["part"], string, string][]} */
  const parts = [
    ["redis", "Redis", "Connected"],
    ["origins", "Origins", origins ? `${number(origins)} in use, none failing` : "None in use"],
    ["lists", "Lists", lists ? `${number(lists)} loaded` : "None in use"],
    ["config", "Config", `Loaded ${ago(now - loadedAt)}`],
  ];
  const tiles = parts.map(([part, title, well]) => {
    const [problem, ...others] = problems.filter((problem) => problem.part === part);
    const words = problem ? `${problem.summary}${others.length ? `, and ${others.length} more` : ""}` : well;
    const heading = element("b", "", element("i", "dot"), title);
    return element("li", problem?.level ?? "warm", heading, element("span", "", words));
  });
  patch(byId("parts"), tiles);
}

/**
 * Keys a second, or null until there are two readings.
 * @param {Card} card
 * @param {number} refreshes
 * @param {number} now
 */
function rateOf(card, refreshes, now) {
  // A count that has fallen is of a process that has restarted.
  card.readings = card.readings.filter((old) => old.now >= now - RATE_WINDOW && old.refreshes <= refreshes);
  const [first] = card.readings;
  card.readings.push({ now, refreshes });
  return first && now >= first.now + POLL / 2 ? (1000 * (refreshes - first.refreshes)) / (now - first.now) : null;
}

/** @returns {Card} */
function newCard() {
  const [head, rest] = [element("summary", ""), element("div", "body")];
  const card = /** @type {HTMLDetailsElement} */ (element("details", "", head, rest));
  card.addEventListener("toggle", () => card.open && !rest.firstChild && poll());
  return { card, head, rest, isFaulty: false, readings: [] };
}

/**
 * @param {Card} card
 * @param {Line} line
 * @param {number} now
 */
function fill(card, line, now) {
  const group = line.details;
  patch(card.head, headline(line));
  patch(card.rest, group ? body(group, now, rateOf(card, group.refreshes, now)) : []);
}

/**
 * @param {Overview} overview
 * @param {string} wanted The filter that it answers.
 */
function showGroups({ groups, totals, now }, wanted) {
  const [holder, before] = [byId("groups"), cards];
  const opensFirst = !hasHeard || (wanted !== shownFilter && wanted !== "");
  [cards, shownFilter] = [new Map(), wanted];
  groups.forEach((line, place) => {
    const parts = before.get(line.name) ?? newCard();
    const isFaulty = line.level === "attention" || line.level === "failing";
    const isAmongFew = !before.has(line.name) && totals.groups <= FEW;
    const startsToFail = isFaulty && !parts.isFaulty && place < FEW;
    if (isAmongFew || startsToFail || (opensFirst && place === 0)) parts.card.open = true;
    parts.isFaulty = isFaulty;
    cards.set(line.name, parts);
    fill(parts, line, now);
    if (holder.children[place] !== parts.card) holder.insertBefore(parts.card, holder.children[place] ?? null);
  });
  while (holder.children.length > groups.length) holder.lastChild?.remove();
  byId("more").hidden = groups.length === totals.matching;
  const some = `Showing ${number(groups.length)} of ${count(totals.groups, "group")}`;
  const none = "No group has this name, key or origin, and no list has this id.";
  byId("shown").textContent = groups.length === totals.groups ? "" : groups.length ? some : none;
}

/**
 * @param {Overview} heard
 * @param {string} wanted
 */
function show(heard, wanted) {
  const { warm, listed, groups } = heard.totals;
  setZone(heard.timezone);
  const totals = `${number(warm)} of ${count(listed, "key")} warm, in ${count(groups, "group")}`;
  showVerdict(heard.level, heard.summary, totals, problemLines(heard));
  byId("about").textContent = heard.shard === "0/1" ? heard.version : `${heard.version} · shard ${heard.shard}`;
  byId("report").className = "";
  showParts(heard);
  showGroups(heard, wanted);
  [hasHeard, heardAt] = [true, Date.now()];
}

function showSilence() {
  const since = hasHeard ? `What is below was true ${ago(Date.now() - heardAt)}. ` : "";
  const advice = "This page keeps trying. `keepwarm status` reads Redis without the service.";
  showVerdict("failing", "keepwarm is not answering", since + advice, []);
  byId("report").className = "outdated";
}

/** Asks for what is on the screen, and no more. */
async function poll() {
  clearTimeout(timer);
  const [turn, wanted] = [++asked, filter.value.trim()];
  const open = [...cards].flatMap(([name, { card }]) => (card.open ? [name] : [])).join(",");
  const query = new URLSearchParams({ filter: wanted, limit: String(limit), open });
  try {
    const reply = await fetch(`api/overview?${query}`, { signal: AbortSignal.timeout(PATIENCE) });
    if (!reply.ok) throw new Error(reply.statusText);
    const heard = await reply.json();
    if (turn === asked) show(heard, wanted);
  } catch {
    if (turn === asked || Date.now() - heardAt >= PATIENCE) showSilence();
  }
  if (turn === asked) timer = setTimeout(poll, POLL);
}

filter.addEventListener("input", () => {
  limit = PAGE;
  poll();
});
byId("more").addEventListener("click", () => {
  limit += PAGE;
  poll();
});
// A browser slows or freezes a hidden tab, which must not come back showing an old green.
document.addEventListener("visibilitychange", () => {
  if (document.hidden || Date.now() - heardAt < PATIENCE || byId("report").className) return;
  showVerdict("warming", "Asking keepwarm…", "", []);
  byId("report").className = "outdated";
});
poll();
