// Renders a model's latest job: progress, and live previews of the map and the training curve.

import {
  createBadge,
  createElement,
  createMutedText,
  createStatList,
  getElement,
  Panel,
} from "./dom.js";
import { formatEnum, formatNumber } from "./format.js";
import { renderPlot } from "./picture.js";

const progressPanel = new Panel("progress");
const previewPanels = {
  VIEW_UMATRIX: new Panel("preview-map"),
  VIEW_TRAINING_CURVE: new Panel("preview-curve"),
};

/** @param {JobEvent} job */
export const isActive = (job) => ["queued", "running"].includes(formatEnum(job.state));

/** @param {JobEvent} job */
function renderProgress(job) {
  const stateBadge = createBadge(
    formatEnum(job.state),
    formatEnum(job.state) === "failed" ? "error" : "",
  );
  const header = createElement("header", {}, createElement("h2", {}, "Training"), stateBadge);
  if (!isActive(job)) return [header, createMutedText(job.error)];
  return [
    header,
    createStatList({
      Epoch: `${job.epoch} of ${job.epochs}`,
      "Quantization error": formatNumber(job.quantization_error),
      Elapsed: `${job.elapsed_seconds.toFixed(1)} s`,
    }),
    createElement("progress", { max: job.epochs || 1, value: job.epoch, ariaLabel: "Epochs" }),
  ];
}

/** @param {JobEvent | undefined} job */
export function showTraining(job) {
  getElement("training").hidden = !job;
  if (!job) return;
  progressPanel.update(job, () => renderProgress(job));
  const isRunning = formatEnum(job.state) === "running";
  getElement("previews").hidden = !isRunning;
  for (const [view, panel] of Object.entries(previewPanels)) {
    // The request fails before the job has initialized its map and after the job has ended.
    const renderPreview = () => renderPlot({ job: job.job, view }).catch(() => []);
    panel.update([job.job, job.epoch, isRunning], isRunning ? renderPreview : () => []);
  }
}
