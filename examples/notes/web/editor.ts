import { compareRevisions, ZERO_REVISION, type SnapshotEnvelope } from '@synchint/client';
import { Refusal, type Api, type Note } from './api.js';
import { capitalize, element, find, report, sleep } from './dom.js';

/** Shows the note, and saves it as it is typed. */
export function createEditor(api: Api) {
  const body = find<HTMLTextAreaElement>('body');
  const toggles = new Map(api.users.map((name) => [name, toggle(name)]));
  let latest: SnapshotEnvelope<Note> | undefined;
  let saved = ZERO_REVISION;
  let saving = false;

  function toggle(name: string) {
    const onclick = () => api.share(name, !latest?.data.members.includes(name)).catch(report);
    return element('button', { name, onclick }, capitalize(name));
  }

  function render() {
    const note = latest?.data;
    find('title').textContent = note?.title ?? 'No access';
    find('revision').textContent = latest ? `Revision ${latest.revision}${note?.editor ? `, by ${capitalize(note.editor)}` : ''}` : '';
    for (const [name, button] of toggles) {
      button.ariaPressed = note ? String(note.members.includes(name)) : null;
      button.disabled = !note || name === api.user;
    }
    body.disabled = !note;
    // A snapshot from before our last save would undo what was typed since.
    if (!latest || (!saving && compareRevisions(latest.revision, saved) >= 0)) showText(note?.body ?? '');
  }

  function showText(text: string) {
    if (body.value === text) return;
    const { selectionStart, selectionEnd } = body;
    body.value = text;
    body.setSelectionRange(selectionStart, selectionEnd);
  }

  /** One request at a time, so that edits commit in the order that they were typed. */
  async function save() {
    saving = true;
    for (let sent: string | undefined; latest && sent !== body.value; ) {
      const text = body.value;
      try {
        saved = (await api.edit(text)).revision;
        sent = text;
      } catch (error) {
        report(error);
        if (error instanceof Refusal && error.permanent) break;
        await sleep(1000);
      }
    }
    saving = false;
    render();
  }

  function show(snapshot?: SnapshotEnvelope<Note>) {
    latest = snapshot;
    render();
  }

  find('members').append('Shared with', ...toggles.values());
  body.addEventListener('input', () => saving || void save());
  return { apply: show, close: () => show(), latest: () => latest };
}
