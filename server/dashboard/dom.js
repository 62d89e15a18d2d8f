// Builds the page from elements and text nodes, so that names and labels are never parsed as HTML.

import { RpcError } from "./api.js";

/** @typedef {Node | string} Child */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const getInput = (id) => /** @type {HTMLInputElement} */ (getElement(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {string} text */
export const createMutedText = (text) => createElement("p", { className: "muted" }, text);

/** @param {string} text */
export const createNotice = (text) => createElement("p", { className: "notice" }, text);

/** @param {string} text @param {"success" | "error" | ""} variant */
export const createBadge = (text, variant = "") =>
  createElement("span", { className: `badge ${variant}` }, text);

/** @param {string[]} headers @param {Child[][]} rows */
export function createTable(headers, rows) {
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const createRow = (tag, cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  return createElement(
    "table",
    {},
    createRow("th", headers),
    ...rows.map((cells) => createRow("td", cells)),
  );
}

/** @param {Record<string, string>} values keyed by label */
export function createStatList(values) {
  const items = Object.entries(values).map(([label, value]) =>
    createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, value)),
  );
  return createElement("dl", { className: "stats" }, ...items);
}

/** A page region that is re-rendered only when its inputs change. */
export class Panel {
  /** @typedef {() => Child[] | Promise<Child[]>} RenderCallback */
  /** @type {{key: string, render: RenderCallback} | undefined} */
  #latestRequest;
  #isRendering = false;

  /** @param {string} id */
  constructor(id) {
    this.node = getElement(id);
  }

  /**
   * Calls `render` unless `inputs` equal those of the previous call. Only one render runs at a time,
   * and only the latest pending one follows it, so requests do not queue up on a slow server.
   * @param {unknown} inputs
   * @param {RenderCallback} render
   */
  async update(inputs, render) {
    const key = JSON.stringify([inputs]);
    if (key === this.#latestRequest?.key) return;
    this.#latestRequest = { key, render };
    if (this.#isRendering) return;
    this.#isRendering = true;
    this.node.ariaBusy = "true";
    for (let request; request !== this.#latestRequest; ) {
      request = this.#latestRequest;
      this.node.replaceChildren(...(await this.#tryRender(request)));
    }
    this.node.ariaBusy = "false";
    this.#isRendering = false;
  }

  /** @param {{key: string, render: RenderCallback}} request */
  async #tryRender(request) {
    try {
      return await request.render();
    } catch (error) {
      const isPermanent = error instanceof RpcError && /PRECONDITION|ARGUMENT/.test(error.code);
      if (!isPermanent) request.key = ""; // Makes the next refresh retry.
      return [createMutedText(/** @type {Error} */ (error).message)];
    }
  }
}
