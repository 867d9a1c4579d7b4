// Talk to the runs API.

const TOKEN_KEY = "ferrule.token";
const ENDED = ["done", "failed", "cancelled"];

class ApiError extends Error {
  /** The status is 0 when the server was not reached. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** JSON.parse, except that integers past 2^53 keep their digits where the browser can do that. */
function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);
}

async function request(path, { body, method = body ? "POST" : "GET", signal } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new ApiError("The server cannot be reached. Is ferrule serve running?", 0);
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const answer = await response.json().catch(() => null);
  throw new ApiError(answer?.error?.message ?? `The server answered ${response.status}.`, response.status);
}

async function api(path, options) {
  return parseJson(await (await request(path, options)).text());
}

/** A run's events from its first to its last, each once, however often the connection drops. `at` is its time. */
async function* runEvents(id, signal) {
  let after = 0;
  for (let failures = 0; ; failures++) {
    try {
      const response = await request(`runs/${id}/events?after=${after}&ages=true`, { signal });
      if (failures) yield { type: "connection", isUp: true };
      let number = after, age = 0;
      for await (const line of linesOf(response)) {
        if (line.startsWith("id:")) number = Number(line.slice(3));
        if (line.startsWith(": age")) age = Number(line.slice(5));
        if (!line.startsWith("data:")) continue;
        const event = parseJson(line.slice(5));
        signal.throwIfAborted();
        [after, failures] = [number, 0];
        yield { ...event, at: Date.now() - age * 1000 };
        if (event.type === "status" && ENDED.includes(event.status)) return;
      }
    } catch (error) {
      if (signal.aborted || (error.status >= 400 && error.status < 500)) throw error;
    }
    yield { type: "connection", isUp: false };
    await new Promise((wake) => setTimeout(wake, Math.min(250 * 2 ** failures, 5000)));
  }
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let start = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = start + lines[0];
    start = lines.pop();
    yield* lines;
  }
}
