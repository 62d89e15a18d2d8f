// Synchronizes the page with the server state and the URL fragment: #MODEL or #MODEL/VERSION.

import { callRpc, hasToken, RpcError, setToken } from "./api.js";
import {
  createBadge,
  createElement,
  createNotice,
  createTable,
  getElement,
  getInput,
  Panel,
} from "./dom.js";
import { formatEnum, formatTimestamp } from "./format.js";
import { showModel } from "./model.js";
import { isActive, showTraining } from "./training.js";

const IDLE_POLL_INTERVAL_MS = 1000;
const TRAINING_POLL_INTERVAL_MS = 400;

const panels = {
  models: new Panel("models"),
  problems: new Panel("problems"),
  versions: new Panel("versions"),
};

/** @param {"sign-in" | "empty-state" | "content"} screenId */
function showScreen(screenId) {
  for (const id of ["sign-in", "empty-state", "content"]) getElement(id).hidden = id !== screenId;
}

/**
 * Maps the name of each existing or training model to its status text.
 * @param {ModelInfo[]} models @param {JobEvent[]} jobs
 */
function getModelStatuses(models, jobs) {
  const statuses = new Map(
    models.map(({ name, version, served }) => [
      name,
      `version ${version}${served ? "" : ", staged"}`,
    ]),
  );
  for (const job of jobs.filter(isActive)) statuses.set(job.model, "training…");
  return statuses;
}

/** @param {Map<string, string>} statuses @param {string} selectedName */
function renderModelLinks(statuses, selectedName) {
  return [...statuses].map(([name, status]) =>
    createElement(
      "a",
      { href: `#${name}`, ariaCurrent: String(name === selectedName) },
      name,
      createElement("small", {}, status),
    ),
  );
}

/** The link to the served version omits the version number, so it tracks later promotions.
 * @param {ModelInfo[]} versions @param {ModelInfo} selectedModel */
function renderVersionTable(versions, selectedModel) {
  const rows = versions
    .toReversed()
    .map(({ name, version, served, origin, create_time }) => [
      version === selectedModel.version
        ? createElement("b", {}, `v${version}`)
        : createElement("a", { href: served ? `#${name}` : `#${name}/${version}` }, `v${version}`),
      createElement(
        "span",
        {},
        formatEnum(origin),
        createElement("br", {}),
        createElement("small", { className: "muted" }, formatTimestamp(create_time)),
      ),
      served ? createBadge("served", "success") : "",
    ]);
  return [createTable([], rows)];
}

/** @param {ModelInfo} defaultModel @param {number} requestedVersion from the URL fragment */
async function showVersions(defaultModel, requestedVersion) {
  const { versions } = await callRpc("ListVersions", { model: defaultModel.name });
  const model = versions.find(({ version }) => version === requestedVersion) ?? defaultModel;
  const hasDriftWindow = model.served && model.rows > 0;
  const drift = hasDriftWindow ? await callRpc("GetDrift", { model: model.name }) : undefined;
  panels.versions.update([versions, model.version], () => renderVersionTable(versions, model));
  getElement("model").hidden = false;
  showModel(model, drift?.version === model.version ? drift : undefined);
}

/** Returns the active job of model `name`, or else its latest job if that ended with an error.
 * @param {JobEvent[]} jobs @param {string} name */
function findJob(jobs, name) {
  const modelJobs = jobs.filter((job) => job.model === name);
  return modelJobs.find(isActive) ?? modelJobs.slice(-1).find((job) => job.error);
}

/** Returns whether the selected model has an active training job. */
async function refreshPage() {
  // Jobs are listed first, so that the model list includes the result of every finished job.
  const { jobs } = await callRpc("ListJobs");
  const { models, problems } = await callRpc("ListModels");
  const statuses = getModelStatuses(models, jobs);
  const [requestedName, requestedVersion] = location.hash.slice(1).split("/");
  const isKnownModel = statuses.has(requestedName) || findJob(jobs, requestedName);
  const name = isKnownModel ? requestedName : (statuses.keys().next().value ?? "");
  if (name && name !== requestedName) history.replaceState(null, "", `#${name}`);

  panels.problems.update(problems, () => problems.map(createNotice));
  panels.models.update([[...statuses], name], () => renderModelLinks(statuses, name));
  showScreen(name ? "content" : "empty-state");
  getElement("name").textContent = name;
  document.title = name ? `${name} · somd` : "somd";

  const job = findJob(jobs, name);
  showTraining(job);
  const model = models.find((model) => model.name === name);
  if (model) await showVersions(model, isKnownModel ? Number(requestedVersion) : 0);
  else getElement("model").hidden = true;
  return job !== undefined && isActive(job);
}

/** Returns the delay until the next refresh in milliseconds, or undefined if sign-in is required. */
async function refreshOrShowError() {
  try {
    const isTraining = await refreshPage();
    getElement("refresh-error").hidden = true;
    return isTraining ? TRAINING_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS;
  } catch (error) {
    const isUnauthenticated = error instanceof RpcError && error.code === "UNAUTHENTICATED";
    getElement("refresh-error").hidden = isUnauthenticated;
    getElement("refresh-error").textContent =
      `Refresh failed: ${/** @type {Error} */ (error).message}`;
    if (!isUnauthenticated) return IDLE_POLL_INTERVAL_MS;
    getElement("sign-in-error").textContent = hasToken() ? "Invalid token." : "";
    panels.models.update(null, () => []);
    showScreen("sign-in");
    getInput("token").focus();
  }
}

let requestRefresh = () => {};
for (const type of ["hashchange", "change", "visibilitychange"])
  addEventListener(type, () => requestRefresh());
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target === getElement("sign-in")) setToken(getInput("token").value.trim());
  getInput("token").value = "";
  requestRefresh();
});

for (;;) {
  const { promise: refreshRequested, resolve } = /** @type {PromiseWithResolvers<void>} */ (
    Promise.withResolvers()
  );
  requestRefresh = resolve;
  const delayMs = await refreshOrShowError();
  if (delayMs && !document.hidden) setTimeout(resolve, delayMs);
  await refreshRequested;
}
