// One alarm episode, as the list and an asset's history show it.

/** @import { Alarm, Maintenance, State } from "./types.js" */

import { acknowledge, shelve } from "./actions.js";
import { element, symbol } from "./dom.js";
import { chosen, linkTo } from "./view.js";
import { counted, dotted, duration, epoch, kindName, moment } from "./words.js";

/** Less than this is the time that any message takes. */
export const LATE_S = 60;

/** @param {Alarm} alarm */
export const isWaiting = ({ state }) => state === "unacknowledged" || state === "returned";

/** @param {Alarm} alarm */
export const isOfBattery = ({ kind, cleared_at }) => kind.startsWith("battery") && !cleared_at;

/**
 * @param {Alarm} alarm
 * @returns {State}
 */
export function severity({ kind, cleared_at }) {
  if (kind.endsWith("silent")) return "silent";
  return cleared_at || kind.startsWith("battery") || kind === "weak_signal" ? "attention" : "alarm";
}

/** @param {Maintenance | undefined} due */
export const daysLeft = (due) =>
  typeof due?.days_left === "number" && `${counted(due.days_left, "day")} left`;

/**
 * @param {string} label
 * @param {string} style
 * @param {() => Promise<void>} act
 */
function actionButton(label, style, act) {
  const button = element("button", { type: "button", class: style }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await act();
    button.ariaBusy = null;
  });
  return button;
}

/**
 * @param {Alarm} alarm
 * @param {Maintenance[]} maintenance
 */
function tags(alarm, maintenance) {
  const { cleared_at, raised_at, acknowledged_by, shelved_until, late_s } = alarm;
  const tag = (/** @type {string | false | null} */ text, style = "") =>
    text ? element("li", { class: style }, text) : null;
  const due = maintenance.find(({ sensor_id }) => sensor_id === alarm.sensor_id);
  return element(
    "ul",
    { class: "tags" },
    tag(isOfBattery(alarm) && daysLeft(due), "warning"),
    tag(late_s >= LATE_S && `Reported ${duration(late_s)} late`, "late"),
    tag(cleared_at && `Cleared after ${duration(epoch(cleared_at) - epoch(raised_at))}`),
    tag(!cleared_at && severity(alarm) === "alarm" && "Ongoing", "urgent"),
    tag(acknowledged_by && `Acknowledged by ${acknowledged_by}`),
    tag(shelved_until && `Shelved until ${moment(epoch(shelved_until))}`),
    tag(alarm.state === "suppressed" && "During maintenance"),
  );
}

/**
 * @param {Alarm} alarm
 * @param {Maintenance[]} maintenance
 */
export function episodeCard(alarm, maintenance) {
  const { asset_id, sensor_id, raised_at, state } = alarm;
  const canAcknowledge = !alarm.acknowledged_by && state !== "suppressed";
  const canShelve = isWaiting(alarm) || state === "acknowledged";
  const times = `Raised ${raised_at}\nReported ${alarm.reported_at}`;
  const card = element(
    "article",
    { class: "episode", tabindex: "-1", "data-key": alarm.episode_id, "data-state": state },
    symbol(severity(alarm)),
    element("h3", {}, kindName(alarm.kind)),
    element("time", { datetime: raised_at, title: times }, moment(epoch(raised_at))),
    element(
      "p",
      {},
      asset_id
        ? element("a", { href: linkTo("asset", asset_id) }, asset_id)
        : element("b", {}, sensor_id),
      element("span", {}, dotted(alarm.name, alarm.district)),
    ),
    tags(alarm, maintenance),
    (canAcknowledge || canShelve) &&
      element(
        "footer",
        {},
        canAcknowledge && actionButton("Acknowledge", "", () => acknowledge(alarm)),
        canShelve && actionButton("Shelve", "quiet", () => shelve(alarm)),
      ),
  );
  card.classList.toggle("chosen", asset_id === chosen("asset"));
  return card;
}
