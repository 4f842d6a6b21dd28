// The server's routes. They are relative, so that a proxy may put them under a prefix.

import { byId } from "./dom.js";

const KEY = `vocable key ${location.pathname}`;

export async function readiness() {
  const answers = async (probe) =>
    (await fetch(`v2/health/${probe}`, { signal: AbortSignal.timeout(10_000) })).ok;
  try {
    if (await answers("ready")) return "ready";
    return (await answers("live")) ? "loading" : "down";
  } catch {
    return "down";
  }
}

export const listVoices = async () => (await call("GET", "v1/audio/voices")).json();
export const addVoice = async (voice) => (await call("POST", "v1/audio/voices", voice)).json();
export const removeVoice = (name) => call("DELETE", `v1/audio/voices/${encodeURIComponent(name)}`);

/** Streams speech to `onSamples`, as Int16Arrays, and returns the event that ends it. */
export async function speak(fields, { signal, onSent, onSamples }) {
  const body = { model: "tts-1", response_format: "pcm", stream_format: "sse", ...fields };
  const response = await call("POST", "v1/audio/speech", body, { signal, onSent });
  for await (const event of events(response)) {
    signal.throwIfAborted();
    if (event.error) throw new Error(event.error.message);
    if (event.type === "speech.audio.done") return event;
    if (event.type === "speech.audio.delta") {
      const bytes = Uint8Array.from(atob(event.audio), (letter) => letter.charCodeAt(0));
      if (bytes.length) onSamples(new Int16Array(bytes.buffer));
    }
  }
  throw new Error("The connection broke off, so the speech is incomplete.");
}

/** Ends early if the connection breaks. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice(6)));
  }
}

async function call(method, path, body, { signal, onSent } = {}) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const headers = { "Content-Type": "application/json" };
    if (key) headers.Authorization = `Bearer ${key}`;
    onSent?.();
    const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const answer = await response.json().catch(() => null);
      throw new Error(answer?.error?.message ?? `The server answered with status ${response.status}.`);
    }
    if (!(await askForKey(Boolean(key)))) throw new Error("This server needs an API key.");
  }
}

function askForKey(wasWrong) {
  const dialog = byId("key-dialog");
  if (!dialog.open) {
    byId("key-wrong").hidden = !wasWrong;
    byId("key").value = dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    const closed = () => {
      const given = dialog.returnValue === "use";
      if (given) sessionStorage.setItem(KEY, byId("key").value.trim());
      resolve(given);
    };
    dialog.addEventListener("close", closed, { once: true });
  });
}
