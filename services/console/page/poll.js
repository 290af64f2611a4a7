import { byId, element, patch, symbol } from "./dom.js";
import { moment } from "./words.js";

const RETRY_MS = 2000;

/** @type {Map<unknown, string>} */
const failures = new Map();
let failingSince = 0;

/**
 * Runs `work` now and after each pause, never twice at once, and not in a hidden tab.
 * @param {number} pauseMs
 * @param {() => Promise<void>} work
 * @returns {() => void} Runs it again as soon as it can
 */
export function poll(pauseMs, work) {
  let [timer, isRunning, isWanted] = [0, false, false];

  async function run() {
    isWanted = true;
    if (isRunning || document.hidden) return;
    clearTimeout(timer);
    [isRunning, isWanted] = [true, false];
    try {
      await work();
      failures.delete(work);
    } catch (error) {
      if (failures.size === 0) failingSince = Date.now() / 1000;
      failures.set(work, error instanceof Error ? error.message : String(error));
    }
    showFailure();
    isRunning = false;
    const pause = failures.has(work) ? Math.min(pauseMs, RETRY_MS) : pauseMs;
    timer = setTimeout(run, isWanted ? 0 : pause);
  }

  document.addEventListener("visibilitychange", run);
  queueMicrotask(run);
  return run;
}

function showFailure() {
  const [why] = failures.values();
  const headline = `Not updating since ${moment(failingSince)}.`;
  patch(byId("trouble"), [
    failures.size > 0 &&
      element("p", {}, symbol("alarm"), element("strong", {}, headline), element("span", {}, why)),
  ]);
}
