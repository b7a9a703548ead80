import { wsconnect } from '@nats-io/nats-core';
import { createRevisionSync } from '@synchint/client';
import { createNatsSubscriber } from '@synchint/client/nats';
import { Refusal, signIn, type Note } from './api.js';
import { capitalize, clearReport, element, find, report, sleep } from './dom.js';
import { createEditor } from './editor.js';
import { watchGadgets } from './gadgets.js';

const topic = 'trip';

function showLink(text: string, tone: string) {
  Object.assign(find('link'), { textContent: text, className: `badge ${tone}` });
}

function userLink(name: string, current: boolean) {
  return element('a', { href: `?as=${encodeURIComponent(name)}`, ariaCurrent: current ? 'page' : null }, capitalize(name));
}

async function main() {
  const api = await signIn(new URLSearchParams(location.search).get('as') ?? 'ann', topic);
  find('users').append('Signed in as', ...api.users.map((name) => userLink(name, name === api.user)));
  const editor = createEditor(api);
  void watchGadgets(api, editor.latest);

  const subscriber = createNatsSubscriber({
    getGrant: api.edgeToken,
    // Wrapped only to show the connection's state: the subscriber reconnects by itself.
    async connect(options) {
      const connection = await wsconnect(options);
      showLink('Live', 'good');
      void connection.closed().then(() => showLink('Reconnecting', 'busy'));
      return connection;
    },
  });

  const handle = createRevisionSync<Note>({
    topic,
    subscriber,
    provider: { getSnapshot: ({ signal }) => api.snapshot(signal) },
    applier: { apply: editor.apply },
    confirm: ({ revision }, signal) => api.synced(revision, signal),
    onStatus: ({ dirty, error }) => !dirty && !error && clearReport(),
    onError({ phase, error }) {
      if (error instanceof Refusal && error.status === 403) editor.close();
      if (phase !== 'subscribe') report(error);
    },
  });

  // A started handle recovers by itself, but a failed start is ours to repeat, as for a non-member.
  while (!handle.getStatus().started) await handle.start().catch(() => sleep(2000));
}

main().catch(report);
