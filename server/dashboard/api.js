// RPC client for the server that serves this page.

/** An error response from the server. */
export class RpcError extends Error {
  /** @param {{error: string, code: string}} body */
  constructor({ error, code }) {
    super(error);
    this.code = code;
  }
}

// Not a cookie, which would also be sent to other ports of this host and with cross-site requests.
/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => "token" in sessionStorage;

/** @param {string} method @param {object} request */
async function postRequest(method, request) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.token}`);
  const body = JSON.stringify(request);
  const response = await fetch(`v1/rpc/${method}`, { method: "POST", headers, body });
  if (!response.ok) throw new RpcError(await response.json());
  return response;
}

/**
 * @template {keyof Responses} Method
 * @param {Method} method
 * @returns {Promise<Responses[Method]>}
 */
export async function callRpc(method, request = {}) {
  return (await postRequest(method, request)).json();
}

/** @param {object} view a GetViewRequest */
export async function fetchSvg(view) {
  return (await postRequest("Plot", { view })).text();
}
