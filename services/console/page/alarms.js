/** @import { Alarm, Maintenance } from "./types.js" */

import { layer } from "./api.js";
import { byId, element, patch, symbol } from "./dom.js";
import { episodeCard, isOfBattery, isWaiting } from "./episode.js";
import { poll } from "./poll.js";
import { chosen, onChange } from "./view.js";

const PAGE = 50;
const MOST_BATTERIES = 1000;
const DAYS_LEFT_FRESH_MS = 60_000;

const [previous, next] = [byId("previous", HTMLButtonElement), byId("next", HTMLButtonElement)];
let offset = 0;
let lastSeen = "";
let maintenance = { askedAt: 0, due: /** @type {Maintenance[]} */ ([]) };

/** @param {Alarm} alarm */
function group(alarm) {
  if (isWaiting(alarm)) return "To acknowledge";
  return alarm.state === "shelved" ? "Shelved" : "Acknowledged";
}

/** @param {Alarm[]} alarms A page, and one more if there is another */
function showList(alarms) {
  const rows = alarms.slice(0, PAGE).flatMap((alarm, index) => {
    const startsGroup = index === 0 || group(alarms[index - 1]) !== group(alarm);
    return [startsGroup && element("h2", {}, group(alarm)), episodeCard(alarm, maintenance.due)];
  });
  const calm = [symbol("ok"), element("strong", {}, "No alarms"), "Nothing is open or waiting."];
  patch(byId("alarm-list"), rows.length ? rows : [element("p", { class: "empty" }, ...calm)]);
  [previous.disabled, next.disabled] = [offset === 0, alarms.length <= PAGE];
  byId("pager").hidden = previous.disabled && next.disabled;
  byId("page").textContent = `${offset + 1}–${offset + Math.min(alarms.length, PAGE)}`;
}

/** @param {Alarm[]} firstPage */
function showCount(firstPage) {
  const waiting = firstPage.filter(isWaiting).length;
  const count = waiting > PAGE ? `${PAGE}+` : String(waiting);
  patch(byId("alarm-count"), [waiting > 0 && element("b", {}, count)]);
  document.title = waiting ? `(${count}) Culvert` : "Culvert";
}

const refresh = poll(1000, async () => {
  const query = { district: chosen("district"), limit: PAGE + 1 };
  // The first page is watched from any other, since new alarms arrive there.
  const first = await layer("alarms", query);
  let shown = offset ? await layer("alarms", { ...query, offset }) : first;
  if (shown.length === 0) [offset, shown] = [0, first];

  const seen = JSON.stringify([first, shown]);
  const hasChanged = seen !== lastSeen;
  if (hasChanged && lastSeen) dispatchEvent(new Event("alarmschange"));
  lastSeen = seen;
  showCount(first);
  showList(shown);

  const isStale = hasChanged || Date.now() - maintenance.askedAt > DAYS_LEFT_FRESH_MS;
  if (isStale && shown.some(isOfBattery)) {
    const due = await layer("maintenance", { ...query, limit: MOST_BATTERIES });
    maintenance = { askedAt: Date.now(), due };
    showList(shown);
  }
});

/** @param {number} start */
function turnTo(start) {
  offset = Math.max(start, 0);
  byId("alarms").scrollTo(0, 0);
  refresh();
}

previous.addEventListener("click", () => turnTo(offset - PAGE));
next.addEventListener("click", () => turnTo(offset + PAGE));
onChange("district", () => turnTo(0));
addEventListener("hashchange", refresh);
addEventListener("acted", refresh);
