// Requests to the server.

export async function request(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("the app cannot be reached");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const call = (action, fields = {}) =>
  request(`api/${action}`, { method: "POST", body: JSON.stringify(fields) });

// The page loads this module first, so that both answers come while the others load.
export const early = { state: call("state") };
export const setup = await call("setup");
