// Acknowledging and shelving, and whose name goes on them.

/** @import { Alarm } from "./types.js" */

import { post } from "./api.js";
import { byId } from "./dom.js";
import { dotted, kindName } from "./words.js";

const NAME_KEY = "culvert.name";

const badge = byId("user", HTMLButtonElement);
/** @type {string | null} */
let signedIn = null;

/** @param {string | null} user Whom the server knows this browser as */
export function showUser(user) {
  signedIn = user;
  badge.textContent = user ?? localStorage.getItem(NAME_KEY);
  badge.title = user ? "Signed in" : "Change the name";
  badge.hidden = !badge.textContent;
  badge.disabled = user !== null;
}

/** @param {string} id */
async function confirmed(id) {
  const dialog = byId(id, HTMLDialogElement);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "yes";
}

async function askName() {
  const field = byId("name", HTMLInputElement);
  field.value = localStorage.getItem(NAME_KEY) ?? "";
  if (await confirmed("naming")) localStorage.setItem(NAME_KEY, field.value.trim());
  showUser(signedIn);
  return localStorage.getItem(NAME_KEY);
}

/** @param {Record<string, string>} action */
async function take(action) {
  const by = signedIn ?? localStorage.getItem(NAME_KEY) ?? (await askName());
  if (!by) return;
  try {
    await post("actions", { ...action, by });
    dispatchEvent(new Event("acted"));
  } catch (error) {
    byId("refusal-why").textContent = error instanceof Error ? error.message : String(error);
    await confirmed("refusal");
  }
}

/** @param {Alarm} alarm */
export const acknowledge = ({ episode_id }) => take({ action: "acknowledge", episode_id });

/** @param {Alarm} alarm */
export async function shelve({ episode_id, kind, asset_id, sensor_id }) {
  const note = byId("note", HTMLInputElement);
  note.value = "";
  byId("shelving-what").textContent = dotted(kindName(kind), asset_id ?? sensor_id);
  if (!(await confirmed("shelving"))) return;
  const duration = byId("duration", HTMLSelectElement).value;
  await take({ action: "shelve", episode_id, for: duration, note: note.value });
}

badge.addEventListener("click", askName);
