// The voice card: picking, uploading, recording, saving and removing.

import * as api from "./api.js";
import { addNote, byId } from "./dom.js";
import { record } from "./recorder.js";

const MAX_CLIP_MIB = 45; // in base64 this nearly fills the server's limit on a body

const notes = byId("voice-notes");
const clips = { upload: null, record: null };
let recording = null;
let voices = [];

const source = () => document.querySelector("[name=source]:checked").value;

/** The fields of a speech request that choose its voice. */
export async function voiceFields() {
  return source() === "saved" ? { voice: byId("voice").value || undefined } : referenceFields();
}

/** Fills the list, unless that is done. */
export async function loadVoices() {
  if (!voices.length) await noting(listVoices)();
}

async function referenceFields() {
  const clip = clips[source()];
  if (recording) throw new Error("Stop the recording first.");
  if (!clip) throw new Error(source() === "upload" ? "Choose a clip first." : "Record a clip first.");
  if (clip.size > MAX_CLIP_MIB * 2 ** 20) throw new Error(`The clip has over ${MAX_CLIP_MIB} MiB.`);
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error("The clip cannot be read. Choose it again."));
    reader.readAsDataURL(clip.slice()); // without its type, whose list of codecs may hold a comma
  });
  return { ref_audio: url, ref_text: byId("transcript").value.trim() || undefined };
}

async function listVoices(preferred) {
  const listed = await api.listVoices();
  voices = listed.voices;
  byId("voice").replaceChildren(...voices.map(({ id, name }) => new Option(name, id)));
  byId("voice").value = voices.some(({ id }) => id === preferred) ? preferred : listed.default;
  showRemove();
}

function showRemove() {
  byId("remove").hidden = voices[byId("voice").selectedIndex]?.built_in ?? true;
}

function showSource() {
  for (const part of document.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.includes(source());
  }
  const [preview, clip] = [byId("clip"), clips[source()]];
  preview.pause();
  URL.revokeObjectURL(preview.src);
  preview.hidden = !clip;
  if (clip) preview.src = URL.createObjectURL(clip);
}

function noting(action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    notes.replaceChildren();
    try {
      await action();
    } catch (error) {
      addNote(notes, "error", error.message);
    }
  };
}

async function toggleRecording() {
  if (recording) return recording.abort();
  const button = byId("record");
  recording = new AbortController();
  byId("clip").pause();
  button.textContent = "Stop recording";
  button.classList.add("recording");
  try {
    const showTime = (elapsedS) => (byId("recorded").textContent = `${elapsedS.toFixed(1)} s`);
    clips.record = (await record(recording.signal, showTime)) ?? clips.record;
  } finally {
    recording = null;
    button.textContent = "Start recording";
    button.classList.remove("recording");
    showSource();
  }
}

async function save() {
  const name = byId("name").value.trim();
  const saved = await api.addVoice({ name, ...(await referenceFields()) });
  await listVoices(saved.id);
  byId("name").value = "";
  document.querySelector("[name=source][value=saved]").checked = true;
  showSource();
  byId("voice").focus();
  addNote(notes, "done", `Saved as “${name}”.`);
  for (const warning of saved.warnings) addNote(notes, "warning", warning);
}

async function remove() {
  const name = byId("voice").value;
  if (!confirm(`Remove the voice “${name}” for everyone who uses this server?`)) return;
  await api.removeVoice(name);
  await listVoices();
  byId("voice").focus();
  addNote(notes, "done", `Removed “${name}”.`);
}

byId("source").onchange = noting(() => {
  recording?.abort();
  showSource();
});
byId("file").onchange = noting(() => {
  clips.upload = byId("file").files[0];
  showSource();
});
byId("voice").onchange = showRemove;
byId("record").onclick = noting(toggleRecording);
byId("save").onsubmit = noting(save);
byId("remove").onclick = noting(remove);
