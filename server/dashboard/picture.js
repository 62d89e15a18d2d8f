// Displays server-rendered SVG plots, and maps click positions to cells.

import { fetchSvg } from "./api.js";
import { Panel } from "./dom.js";

// The server escapes all text in a plot. This policy is the only way for the page to parse markup.
const trustedTypesPolicy = window.trustedTypes?.createPolicy("picture", {
  createHTML: (svg) => svg,
});

/** @param {object} view a GetViewRequest */
export async function renderPlot(view) {
  const svg = await fetchSvg(view);
  const markup = /** @type {string} */ (trustedTypesPolicy?.createHTML(svg) ?? svg);
  return [new DOMParser().parseFromString(markup, "image/svg+xml").documentElement];
}

/**
 * Returns the center of `cell` in a map with bounding box `box`.
 * @param {Grid} grid @param {DOMRect} box @param {number} cell
 */
function getCellCenter({ width, height, lattice }, box, cell) {
  const [x, y] = [cell % width, Math.floor(cell / width)];
  const hasOffsetRows = lattice === "LATTICE_HEX" && height > 1;
  const xFraction = hasOffsetRows ? (x + 0.5 + (y % 2) / 2) / (width + 0.5) : (x + 0.5) / width;
  const yFraction = hasOffsetRows ? (3 * y + 2) / (3 * height + 1) : (y + 0.5) / height;
  return { x: box.x + xFraction * box.width, y: box.y + yFraction * box.height };
}

/** @param {Grid} grid @param {DOMRect} box @param {{x: number, y: number}} point */
function findNearestCell(grid, box, point) {
  let nearest = { cell: 0, squaredDistance: Infinity };
  for (let cell = 0; cell < grid.width * grid.height; cell++) {
    const { x, y } = getCellCenter(grid, box, cell);
    const squaredDistance = (x - point.x) ** 2 + (y - point.y) ** 2;
    if (squaredDistance < nearest.squaredDistance) nearest = { cell, squaredDistance };
  }
  return nearest.cell;
}

/** Displays a view of a model version. A click selects a cell. */
export class MapPanel {
  #panel;
  #selectionMarker = document.createElementNS("http://www.w3.org/2000/svg", "ellipse");
  /** @type {Grid} */
  #grid = { width: 1, height: 1, lattice: "" };
  /** @type {number | undefined} */
  #selectedCell;

  /** @param {string} id @param {(cell: number) => void} onSelect */
  constructor(id, onSelect) {
    this.#panel = new Panel(id);
    this.#selectionMarker.classList.add("selection-marker");
    this.#panel.node.addEventListener("click", (event) => {
      const map = this.#map;
      if (!map?.contains(/** @type {Node} */ (event.target))) return;
      onSelect(findNearestCell(this.#grid, map.getBoundingClientRect(), event));
    });
  }

  /**
   * @param {ModelInfo} model
   * @param {number | undefined} cell the cell to highlight
   * @param {object} view the remaining GetViewRequest fields
   * @param {unknown} [dependencies] additional inputs that trigger a re-render when they change
   */
  async update(model, cell, view, dependencies) {
    this.#grid = model.settings.grid;
    this.#selectedCell = cell;
    const request = { model: model.name, version: model.version, ...view };
    await this.#panel.update([request, dependencies], () => renderPlot(request));
    this.#updateSelectionMarker();
  }

  /** @returns {SVGGElement | null} */
  get #map() {
    return this.#panel.node.querySelector(".map");
  }

  #updateSelectionMarker() {
    this.#selectionMarker.remove();
    const map = this.#map;
    if (!map || this.#selectedCell === undefined) return;
    const box = map.getBBox();
    const { x, y } = getCellCenter(this.#grid, box, this.#selectedCell);
    const [rx, ry] = [box.width / this.#grid.width / 2, box.height / this.#grid.height / 2];
    for (const [name, value] of Object.entries({ cx: x, cy: y, rx, ry })) {
      this.#selectionMarker.setAttribute(name, String(value));
    }
    // The marker is a sibling of the map, because a child would enlarge the map's bounding box.
    this.#selectionMarker.setAttribute("transform", map.getAttribute("transform") ?? "");
    map.after(this.#selectionMarker);
  }
}
