// Renders one model version: summary, views, cell details and, if it is served, live traffic.

import { callRpc } from "./api.js";
import {
  createBadge,
  createElement,
  createMutedText,
  createNotice,
  createStatList,
  createTable,
  getElement,
  getInput,
  Panel,
} from "./dom.js";
import { formatCategory, formatEnum, formatNumber, formatPercent } from "./format.js";
import { MapPanel } from "./picture.js";

const viewForm = /** @type {HTMLFormElement} */ (getElement("views"));
const featureInput = getInput("feature");
const clusterCountInput = getInput("cluster-count");
const cellInput = getInput("cell-index");

/** @param {number} cell */
function selectCell(cell) {
  cellInput.valueAsNumber = cell;
  cellInput.dispatchEvent(new Event("change", { bubbles: true }));
}

const panels = {
  summary: new Panel("summary"),
  features: new Panel("feature"),
  view: new MapPanel("view", selectCell),
  clusters: new Panel("cluster-summaries"),
  drift: new Panel("drift"),
  trainingHits: new MapPanel("training-hits", selectCell),
  liveHits: new MapPanel("live-hits", selectCell),
  cell: new Panel("cell"),
};

/** @param {HTMLInputElement} input */
const readNumber = (input) =>
  input.value && input.validity.valid ? input.valueAsNumber : undefined;

/** @param {ModelInfo} model */
function renderSummary(model) {
  const { grid, algorithm, metric } = model.settings;
  const hasTrainingRows = model.rows > 0;
  const categoricalCount = model.feature_infos.filter(
    ({ type }) => type === "FEATURE_TYPE_CATEGORICAL",
  ).length;
  return [
    createStatList({
      Version: String(model.version),
      Map: `${grid.width} × ${grid.height} ${formatEnum(grid.lattice)}`,
      Method: `${formatEnum(algorithm)}, ${formatEnum(metric)}`,
      Features: formatNumber(model.features.length),
      ...(categoricalCount > 0 && { Categorical: formatNumber(categoricalCount) }),
      Rows: formatNumber(model.rows),
      "Quantization error": hasTrainingRows ? formatNumber(model.quantization_error) : "–",
      "Topographic error": hasTrainingRows ? formatPercent(model.topographic_error) : "–",
    }),
    ...model.warnings.map(createNotice),
  ];
}

/** @param {Difference} difference */
function formatDifference({ feature, seen, expected, seen_category }) {
  if (seen_category !== undefined) return `${feature} ${formatCategory(seen_category)}`;
  return `${Number(seen) > Number(expected) ? "high" : "low"} ${feature}`;
}

/** @param {ModelInfo} model @param {number | undefined} clusterCount */
async function renderClusterSummaries({ name, version }, clusterCount) {
  const { clusters } = await callRpc("GetClusters", { model: name, version, count: clusterCount });
  const rows = clusters.map(({ cells, hits, label, features }, i) => [
    label ? `${i} (${label})` : String(i),
    formatNumber(cells),
    formatNumber(hits),
    features.slice(0, 3).map(formatDifference).join(", "),
  ]);
  return [createTable(["Cluster", "Cells", "Hits", "Distinguishing features"], rows)];
}

/** @param {ModelInfo} model @param {number | undefined} cell */
async function showView(model, cell) {
  const view = `VIEW_${new FormData(viewForm).get("view")}`;
  featureInput.hidden = view !== "VIEW_PLANE";
  clusterCountInput.hidden = view !== "VIEW_CLUSTERS";
  await panels.features.update(model.features, () =>
    model.features.map((name) => new Option(name, name)),
  );
  const feature = featureInput.hidden ? undefined : featureInput.value;
  const clusterCount = clusterCountInput.hidden ? undefined : readNumber(clusterCountInput);
  panels.view.update(model, cell, { view, feature, clusters: clusterCount });
  const hasClusterSummaries = !clusterCountInput.hidden && model.rows > 0;
  panels.clusters.update([model.name, model.version, hasClusterSummaries, clusterCount], () =>
    hasClusterSummaries ? renderClusterSummaries(model, clusterCount) : [],
  );
}

/** A categorical feature shows the frequency of one category. @param {Drift["features"][0]} change */
function formatFeatureShift({ feature, category, training_mean, live_mean, shift }) {
  if (category === undefined) {
    return [feature, ...[training_mean, live_mean, shift].map(formatNumber)];
  }
  return [
    `${feature} ${formatCategory(category)}`,
    formatPercent(training_mean),
    live_mean === null ? "–" : formatPercent(live_mean),
    formatNumber(shift),
  ];
}

/** @param {Drift} drift */
function renderDriftReport(drift) {
  /** @type {Record<string, Node>} */
  const verdictBadges = {
    DRIFT_VERDICT_STABLE: createBadge("stable", "success"),
    DRIFT_VERDICT_DRIFTED: createBadge("drifted", "error"),
  };
  const verdictBadge = verdictBadges[drift.verdict] ?? createBadge("too few rows");
  const shiftRows = drift.features.map(formatFeatureShift);
  return [
    createElement("header", {}, createElement("h2", {}, "Live traffic"), verdictBadge),
    createMutedText(drift.summary),
    createStatList({
      "Recent rows": formatNumber(drift.rows),
      "Drift (limit 1)": drift.size.toFixed(2),
      "Hit distribution shift": formatPercent(drift.moved_share),
      Flagged: formatPercent(drift.alarm_rate),
      Expected: formatPercent(drift.expected_alarm_rate),
    }),
    shiftRows.length
      ? createTable(
          ["Feature", "Training mean", "Live mean", "Shift (standard deviations)"],
          shiftRows,
        )
      : "",
  ];
}

/** @param {ModelInfo} model @param {number | undefined} cell @param {Drift | undefined} drift */
function showTraffic(model, cell, drift) {
  getElement("traffic").hidden = !drift;
  if (!drift) return;
  panels.drift.update(drift, () => renderDriftReport(drift));
  panels.trainingHits.update(model, cell, { view: "VIEW_HITS" });
  // Version 0 selects the served version, which incremental learning may have advanced since the
  // last refresh. It has the same drift window.
  panels.liveHits.update(model, cell, { view: "VIEW_LIVE_HITS", version: 0 }, [
    drift.version,
    drift.live_hits,
  ]);
}

/** @param {ModelInfo} model @param {number} cell @param {number | undefined} liveHits */
async function renderCellDetails({ name, version, features, settings }, cell, liveHits) {
  const request = { model: name, version, first_cell: cell, count: 1 };
  const { values, text_columns, hits, labels, label_shares } = await callRpc("GetCells", request);
  const texts = values.map(formatNumber);
  for (const text of text_columns) texts[text.column] = formatCategory(text.values[0]);
  const { width } = settings.grid;
  return [
    createStatList({
      "x, y": `${cell % width}, ${Math.floor(cell / width)}`,
      Hits: formatNumber(hits[0]),
      "Live hits": formatNumber(liveHits),
      ...(labels[0] && { Label: `${labels[0]} (${formatPercent(label_shares[0])})` }),
    }),
    createTable(
      ["Feature", "Value"],
      features.map((feature, i) => [feature, texts[i]]),
    ),
  ];
}

/** @param {ModelInfo} model @param {Drift | undefined} drift */
export function showModel(model, drift) {
  const { width, height } = model.settings.grid;
  cellInput.max = String(width * height - 1);
  const cell = readNumber(cellInput);
  panels.summary.update(model, () => renderSummary(model));
  showView(model, cell);
  showTraffic(model, cell, drift);
  const liveHits = cell === undefined ? undefined : drift?.live_hits[cell];
  panels.cell.update([model.name, model.version, cell, liveHits], () =>
    cell === undefined
      ? [createMutedText("Click a cell in any map.")]
      : renderCellDetails(model, cell, liveHits),
  );
}
