import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { createRevisionSync, type SyncErrorContext } from '../src/index.js';
import { createNatsSubscriber, type EdgeGrant, type NatsSubscriberOptions } from '../src/nats.js';
import { serveEdge } from './edge.js';

vi.setConfig({ testTimeout: 60_000 });
const eventually = (assertion: () => void) => vi.waitFor(assertion, { timeout: 30_000, interval: 5 });

const backend = serveEdge();
let sockets: WebSocket[];

beforeEach(() => {
  sockets = [];
  vi.stubGlobal(
    'WebSocket',
    class extends WebSocket {
      constructor(url: string) {
        super(url);
        sockets.push(this);
      }
    },
  );
});
afterEach(() => void vi.unstubAllGlobals());

const fetchGrant = async (ttl = '1m') => (await (await fetch(`${backend.url}/grant?ttl=${ttl}`)).json()) as EdgeGrant;

async function publish(topic: string, body: string) {
  expect((await fetch(`${backend.url}/publish?topic=${encodeURIComponent(topic)}`, { method: 'POST', body })).ok).toBe(true);
}

/** An app with a source that all its topics share. */
function createDevice({ ttl, ...options }: Partial<NatsSubscriberOptions> & { ttl?: string } = {}) {
  const state = { source: '1', grants: 0, reports: [] as SyncErrorContext[], tamper: (grant: EdgeGrant) => grant };
  const subscriber = createNatsSubscriber({
    pushJitterMs: 1,
    async getGrant() {
      state.grants++;
      return state.tamper(await fetchGrant(ttl));
    },
    ...options,
  });
  onTestFinished(async () => {
    subscriber.close();
    await eventually(() => expect(sockets.filter((socket) => socket.readyState !== WebSocket.CLOSED)).toHaveLength(0));
  });

  function handle(topic: string) {
    const created = createRevisionSync({
      topic,
      subscriber,
      resyncJitterMs: 1,
      provider: { getSnapshot: () => ({ revision: state.source, data: null }) },
      applier: { apply() {} },
      onError: (report) => state.reports.push(report),
    });
    onTestFinished(created.stop);
    return { ...created, reaches: (revision: string) => eventually(() => expect(created.getLocalRevision()).toBe(revision)) };
  }

  return {
    state,
    subscriber,
    handle,
    async start(topic = 'notes') {
      const started = handle(topic);
      await started.start();
      return started;
    },
    announce: (topic: string, revision: string) => publish(topic, JSON.stringify({ topic, revision: (state.source = revision) })),
  };
}

function offline(): never {
  throw new Error('offline');
}

test('handles share one connection and hear only their own topic', async () => {
  const device = createDevice();
  const topics = ['a', 'a.b', '*', '>', 'a b', '日本'];
  const [twin, ...handles] = await Promise.all(['a', ...topics].map(device.start));
  twin.stop();
  for (const [i, handle] of handles.entries()) {
    expect(handle.getLocalRevision()).toBe('1');
    await device.announce(topics[i], String(i + 2));
    await handle.reaches(String(i + 2));
  }
  expect([sockets.length, device.state.reports]).toEqual([1, []]);
});

test.for<[string, (grant: EdgeGrant) => EdgeGrant]>([
  ['Permissions Violation', (grant) => ({ ...grant, subject_prefix: `${grant.subject_prefix}x` })],
  ['Authorization Violation', (grant) => ({ ...grant, token: `${grant.token}x` })],
  ['subject_prefix', (grant) => ({ ...grant, subject_prefix: '' })],
  ['offline', offline],
])('start fails in phase subscribe: %s', async ([cause, tamper]) => {
  const { state, handle } = createDevice();
  const notes = handle('notes');
  state.tamper = tamper;
  await expect(notes.start()).rejects.toThrow(cause);
  expect(state.reports).toMatchObject([{ phase: 'subscribe' }]);
  state.tamper = (grant) => grant;
  await notes.start();
});

test('start fails when the edge does not answer', async () => {
  const mute = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  onTestFinished(() => void mute.close());
  await once(mute, 'listening');
  const { state, start } = createDevice({ timeoutMs: 200 });
  state.tamper = (grant) => ({ ...grant, url: `ws://127.0.0.1:${(mute.address() as AddressInfo).port}` });
  await expect(start()).rejects.toThrow('Timed out');
  expect(state.reports).toMatchObject([{ phase: 'subscribe' }]);
});

test('catches up after an outage', async () => {
  const device = createDevice();
  const notes = await device.start();
  device.state.tamper = offline;
  sockets[0].terminate();
  await eventually(() => expect(device.state.reports[0]).toMatchObject({ phase: 'subscribe', willRetry: true }));
  await device.announce('notes', '2');
  device.state.tamper = (grant) => grant;
  await notes.reaches('2');
  await device.announce('notes', '3');
  await notes.reaches('3');
});

test('renews its token unseen', async () => {
  const device = createDevice({ ttl: '2s' });
  const notes = await device.start();
  device.state.source = '2';
  await notes.reaches('2');
  await device.announce('notes', '3');
  await notes.reaches('3');
  expect(device.state.grants).toBeGreaterThan(1);
  expect(device.state.reports).toEqual([]);
});

test('foreground and pushHint wait for every handle', async () => {
  const { state, subscriber, start } = createDevice();
  const handles = [await start('a'), await start('b')];
  for (const [revision, wake] of Object.entries({ 2: subscriber.foreground, 3: subscriber.pushHint })) {
    state.source = revision;
    await wake();
    expect(handles.map((handle) => handle.getLocalRevision())).toEqual([revision, revision]);
  }
});

test('foreground replaces a silent link', async () => {
  const { subscriber, start } = createDevice({ timeoutMs: 2000 });
  await start();
  sockets[0].pause();
  await subscriber.foreground();
  await eventually(() => expect(sockets).toHaveLength(2));
  sockets[0].terminate();
});

test('a page refreshes when it is shown and when it is back online', async () => {
  const page = Object.assign(new EventTarget(), { visibilityState: 'visible' });
  vi.stubGlobal('document', page);
  vi.stubGlobal('addEventListener', page.addEventListener.bind(page));
  vi.stubGlobal('removeEventListener', page.removeEventListener.bind(page));
  const { state, subscriber, start } = createDevice();
  const notes = await start();
  for (const [revision, event] of Object.entries({ 2: 'visibilitychange', 3: 'online' })) {
    state.source = revision;
    page.dispatchEvent(new Event(event));
    await notes.reaches(revision);
  }
  subscriber.close();
  await once(sockets[0], 'close');
});

test('a payload that is not JSON is reported and stops nothing', async () => {
  const device = createDevice();
  const notes = await device.start();
  await publish('notes', '{');
  await device.announce('notes', '2');
  await notes.reaches('2');
  expect(device.state.reports).toMatchObject([{ phase: 'protocol', sourceEvent: '{' }]);
});

test('close ends a pending start and refuses later ones', async () => {
  const { subscriber, start } = createDevice({ getGrant: () => new Promise(() => {}) });
  const pending = start();
  subscriber.close();
  await expect(pending).rejects.toThrow('closed');
  await expect(start()).rejects.toThrow('closed');
});

test('the documented wire recipe works without a NATS client', async () => {
  const { url, token, subject_prefix: prefix } = await fetchGrant();
  const socket = new WebSocket(url);
  onTestFinished(() => socket.close());
  let received = '';
  socket.on('message', (frame) => (received += String(frame)));
  await eventually(() => expect(received).toMatch(/^INFO /));
  socket.send(`CONNECT {"verbose":false,"auth_token":"${token}"}\r\nSUB ${prefix}.> 1\r\nPING\r\n`);
  await eventually(() => expect(received).toContain('PONG\r\n'));
  const payload = '{"topic":"notes","revision":"7"}';
  await publish('notes', payload);
  await eventually(() => expect(received).toContain(`MSG synchint.inv.acme.alice.notes 1 32\r\n${payload}\r\n`));
});
