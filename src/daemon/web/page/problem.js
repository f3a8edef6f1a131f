// One problem of the verdict: its cause, how long is left, and what to do.

/** @import { Problem } from "./api" */
import { element, fromNow, link, noRowLink, number, time } from "./view.js";

/**
 * @param {Problem} problem
 * @param {boolean} isHeadline Its summary is above it already.
 * @param {number} now
 */
export function problemLine(problem, isHeadline, now) {
  const { level, kind, summary, detail, keys, deadlines, next_step: nextStep, command } = problem;
  const more = problem.more_groups ? ` and ${number(problem.more_groups)} more` : "";
  const where = problem.groups.length > 0 && `${problem.groups.join(", ")}${more}`;
  const title = isHeadline
    ? [where && `In ${where}`]
    : [element("b", "", summary), where && element("small", "", where)];
  const isNear = (/** @type {number} */ at) => Math.abs(at - now) < 120000;
  const isFault = level !== "warm";
  const words = element(
    "div",
    "",
    ...title,
    detail && element("p", isFault ? "error" : "", detail),
    keys.length > 0 && element("p", "", "Keys: ", element("code", "", keys.join(", "))),
    ...deadlines.map(({ what, at }) =>
      element(
        "p",
        "deadline",
        `${what} `,
        element("b", "", fromNow(at, now)),
        isNear(at) ? null : element("small", "", time(at)),
      ),
    ),
    nextStep && element("p", "next", nextStep, " ", link(problem.runbook, "Runbook"), ...idLinks(problem)),
    isFault && command && element("code", "command", command),
  );
  return element("li", `${isFault || kind === "list_ready" ? level : "closed"} ${kind}`, element("i", "dot"), words);
}

/** @param {Problem} problem */
function idLinks({ kind, no_row: noRow, subject, groups: [group] }) {
  return group && noRow ? [" · ", noRowLink(group, kind === "mostly_no_row" ? undefined : subject)] : [];
}
