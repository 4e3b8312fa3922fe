// Keeps a page up to date, asks for the token, and says so when its figures are stale.
import { $, showHealth } from "./view.js";

const REFRESH_MS = 2000, TIMEOUT_MS = 5000;

async function get(path) {
  const headers = sessionStorage.token ? { authorization: `Bearer ${sessionStorage.token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  throw Object.assign(new Error(`HTTP status ${response.status}`), { status: response.status });
}

/** Each browser has its own words for a failed fetch, and none is of use to a reader. */
function causeOf({ name, status }) {
  if (status) return `The answer was an error, with HTTP status ${status}.`;
  if (name === "TimeoutError") return `Nothing came back within ${TIMEOUT_MS / 1000} seconds.`;
  return "It may have stopped, or the network to it may be down.";
}

/**
 * Gives `show` the answers at `paths()`, again and again. `silence` is the headline for no answer,
 * and `tokenHint` says which token is wanted. Returns a function that refreshes at once.
 */
export function poll({ paths, show, silence, tokenHint, pausesUnseen = false }) {
  let timer, round = 0, lastAnswer;

  function showFailure(error) {
    if (error.status === 401) {
      const text = sessionStorage.token ? "That token is wrong." : tokenHint;
      return showHealth("warning", "A token is needed", [{ text }]);
    }
    const age = lastAnswer ? ` The figures below are from ${lastAnswer.toLocaleTimeString()}.` : "";
    showHealth("error", silence, [{ text: `${causeOf(error)} This page keeps trying.${age}` }]);
  }

  async function refresh() {
    const thisRound = ++round;
    clearTimeout(timer);
    const answers = await Promise.all(paths().map(get)).catch((error) => error);
    if (thisRound !== round) return;
    const failed = answers instanceof Error;
    $("#login").hidden = answers.status !== 401;
    $("main").classList.toggle("stale", failed);
    if (answers.status !== 401 && !(pausesUnseen && document.hidden)) {
      timer = setTimeout(refresh, REFRESH_MS);
    }
    if (failed) return showFailure(answers);
    lastAnswer = new Date();
    $("main").hidden = false;
    show(...answers);
  }

  $("#login").addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.token = $("#token").value.trim();
    refresh();
  });
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
