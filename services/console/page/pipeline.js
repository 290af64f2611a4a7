/** @import { Ingress, Pipeline, Reject, Stage, State, Status } from "./types.js" */

import { get } from "./api.js";
import { byId, element, patch, symbol } from "./dom.js";
import { poll } from "./poll.js";
import { chosen, onChange } from "./view.js";
import { dotted, duration, epoch, moment, number } from "./words.js";

const BEHIND_S = 60;

/** A reader's role may not see rejects, which is no fault of the pipeline. */
const isWithheld = (/** @type {string} */ why) => why.includes("SQLSTATE 42501");

/**
 * @param {Stage} stage
 * @returns {State}
 */
function stageState({ expired_unread, has_run, lag_seconds }) {
  if (expired_unread) return "alarm";
  if (!has_run) return "no_data";
  return lag_seconds >= BEHIND_S ? "attention" : "ok";
}

/**
 * @param {Pipeline["status"]} status
 * @returns {[State, string]}
 */
function verdict(status) {
  if ("error" in status) return ["alarm", "Kafka cannot be read"];
  const { stages, ingress, database, passed_by_retention } = status;
  if ("unavailable" in database && !isWithheld(database.unavailable)) {
    return ["alarm", "The database cannot be read"];
  }
  if (stages.some((it) => it.expired_unread)) return ["alarm", "Records have expired unread"];
  if (ingress.some((it) => it.spooled)) return ["attention", "Messages wait in a spool"];
  if (stages.some((it) => it.lag_seconds >= BEHIND_S)) return ["attention", "A stage is behind"];
  const mayHaveLost = (/** @type {Ingress} */ it) =>
    it.dropped_by_spool || it.dropped_by_broker || it.damaged_spools || it.sessions_lost;
  if (passed_by_retention.length || ingress.some(mayHaveLost)) {
    return ["attention", "Messages may have been lost"];
  }
  if (ingress.some((it) => it.unprotected)) return ["attention", "An ingress is unprotected"];
  return ingress.length ? ["ok", "Every stage is keeping up"] : ["silent", "No ingress has run"];
}

/** @param {string} text */
const heading = (text) => element("h2", {}, text);

/** @param {string} why */
const excuse = (why) =>
  element("p", { class: "aside" }, isWithheld(why) ? "Not shown to this database role." : why);

/** @param {Record<string, number | string>} values */
const figures = (values) =>
  element(
    "dl",
    {},
    ...Object.entries(values).flatMap(([name, value]) => [
      element("dt", {}, name),
      element("dd", {}, typeof value === "number" ? number(value) : value),
    ]),
  );

/** @param {Stage} stage */
function stageRow(stage) {
  const notes = dotted(
    stage.topic,
    !stage.has_run && "has not run",
    stage.expired_unread > 0 && `${number(stage.expired_unread)} expired unread`,
  );
  const name = [symbol(stageState(stage)), stage.stage, element("small", {}, notes)];
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, ...name),
    element("td", {}, number(stage.lag_records)),
    element("td", {}, duration(stage.lag_seconds)),
    element("td", {}, `${number(stage.retention_left_hours)} h`),
  );
}

/** @param {Ingress} ingress */
const ingressParts = (ingress) => [
  element("h3", {}, ingress.client_id),
  figures({
    Spooled: ingress.spooled,
    "Dropped by the spool": ingress.dropped_by_spool,
    "Dropped by the broker": ingress.dropped_by_broker ?? "unknown",
    "Damaged spools": ingress.damaged_spools,
    "Sessions lost": ingress.sessions_lost,
    Unprotected: ingress.unprotected ? "yes" : "no",
  }),
];

/** @param {Status} status */
function statusParts({ stages, ingress, database, passed_by_retention }) {
  const columns = ["Stage", "Unread", "Lag", "Kept for"].map((it) => element("th", {}, it));
  return [
    element(
      "table",
      {},
      element("thead", {}, element("tr", {}, ...columns)),
      element("tbody", {}, ...stages.map(stageRow)),
    ),
    ...passed_by_retention.map((loss) => element("p", { class: "aside" }, loss)),
    ingress.length > 0 && heading("Ingress"),
    ...ingress.flatMap(ingressParts),
    heading("Database"),
    "unavailable" in database
      ? excuse(database.unavailable)
      : figures({
          "Unresolved rejects": database.rejects,
          "Frames missed in the last hour": database.frames_missed_last_hour,
        }),
  ];
}

/** @param {Reject} reject */
const rejectCard = ({ count, code, reason, topic, received_at, payload, payload_base64 }) =>
  element(
    "article",
    { class: "reject" },
    element("h3", {}, `${number(count)} × ${code}`),
    element("p", {}, reason),
    element("small", {}, dotted(moment(epoch(received_at)), topic)),
    element("pre", {}, payload ?? `base64: ${payload_base64}`),
  );

/** @param {[State, string]} verdict */
function showHealth([state, words]) {
  const attributes = { role: "img", "aria-label": words, title: words };
  patch(byId("health"), [element("span", attributes, symbol(state))]);
}

const refresh = poll(5000, async () => {
  /** @type {Pipeline} */
  const { status, rejects } = await get("pipeline").catch((error) => {
    showHealth(["silent", "Not known"]);
    throw error;
  });
  const [state, words] = verdict(status);
  showHealth([state, words]);
  patch(byId("pipeline"), [
    element("p", { class: "verdict" }, symbol(state), words),
    ...("error" in status ? [excuse(status.error)] : statusParts(status)),
    ("error" in rejects || rejects.length > 0) && heading("Rejects"),
    ...("error" in rejects ? [excuse(rejects.error)] : rejects.map(rejectCard)),
  ]);
});

onChange("tab", () => chosen("tab") === "pipeline" && refresh());
