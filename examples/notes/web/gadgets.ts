import type { SnapshotEnvelope } from '@synchint/client';
import type { Api, Gadget, Note } from './api.js';
import { capitalize, element, find, sleep } from './dom.js';

const POLL_MS = 400;
const PROVIDERS: Record<string, string> = { apns: 'APNs', fcm: 'FCM', expo: 'Expo', webpush: 'Web Push' };

type Verdict = [tone: string, headline: string, reason: string];

/** Shortens synchint's explanation. A state with no short form keeps synchint's own words. */
function judge(gadget: Gadget, editor?: string): Verdict {
  const isOrigin = gadget.user === editor && gadget.device === 'laptop';
  switch (gadget.state) {
    case 'idle':
    case 'synced':
      if (isOrigin) return ['spared', 'Skipped', 'made the change'];
      return gadget.state === 'synced' ? ['spared', 'Spared', 'already synced'] : ['', 'Asleep', 'nothing to fetch'];
    case 'waiting_for_window':
      return ['busy', 'Gathering', 'edits join one push'];
    case 'queued':
    case 'sending':
      return ['busy', 'Sending', 'the window has ended'];
    case 'accepted':
      return ['good', 'Push accepted', `up to revision ${gadget.recent_attempts[0]?.revisions[0]}`];
    case 'denied':
      return ['bad', 'Denied', 'no longer a member'];
    default:
      return ['busy', capitalize(gadget.state.replaceAll('_', ' ')), gadget.answer];
  }
}

function draw(gadget: Gadget, editor?: string) {
  const [tone, headline, reason] = judge(gadget, editor);
  return element(
    'div',
    { id: `${gadget.user}-${gadget.device}`, className: `gadget ${gadget.device} ${tone}`, title: gadget.answer },
    element('span', {}, PROVIDERS[gadget.provider] ?? gadget.provider),
    element('b', {}, `${gadget.pushes} ${gadget.pushes === 1 ? 'push' : 'pushes'}`),
    element('strong', {}, headline),
    element('span', {}, reason),
  );
}

/** Polls, since it watches the pipeline from outside. The note itself is never polled. */
export async function watchGadgets(api: Api, note: () => SnapshotEnvelope<Note> | undefined) {
  for (let shown = ''; ; await sleep(POLL_MS)) {
    const gadgets = await api.gadgets().catch(() => undefined); // the last picture stays until the next poll
    const editor = note()?.data.editor;
    const picture = JSON.stringify([gadgets, editor]);
    if (!gadgets || picture === shown) continue;
    shown = picture;
    const people = api.users.map((user) => {
      const own = gadgets.filter((gadget) => gadget.user === user).map((gadget) => draw(gadget, editor));
      return element('div', { className: 'person' }, element('h3', {}, capitalize(user)), ...own);
    });
    find('gadgets').replaceChildren(...people);
  }
}
