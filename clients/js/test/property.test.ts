import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createRevisionSync, type InvalidationEvent, type SubscriptionContext } from '../src/index.js';

const THROTTLINGS = [
  undefined,
  undefined,
  { debounceMs: 50 },
  { throttleMs: 80 },
  { throttleMs: 80, trailing: false },
  { debounceMs: 30, throttleMs: 80, leading: false },
];

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test('random interleavings keep the invariants and converge', async () => {
  for (let seed = 1; seed <= 300; seed++) expect(await play(seed), `seed ${seed}`).toEqual([]);
}, 120_000);

/** Runs a handle against a slow, failing, lagging source, and returns the rules that it broke. */
async function play(seed: number): Promise<string[]> {
  let state = seed * 7919;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  vi.spyOn(Math, 'random').mockImplementation(random);
  const roll = (n: number) => Math.floor(random() * n);

  // A throw from a callback would be swallowed as one more fault.
  const broken: string[] = [];
  const demand = (ok: boolean, rule: string) => ok || broken.push(rule);

  const listeners = new Map<(event: InvalidationEvent) => void, SubscriptionContext>();
  let [source, copy, calm, stopped, inRefresh, unsettled] = [1, -1, false, false, false, 0];
  const faulty = () => !calm && roll(4) === 0;
  const dawdle = () => new Promise((resolve) => setTimeout(resolve, roll(3) * roll(40)));

  async function misbehave() {
    if (roll(3)) await dawdle();
    if (faulty()) throw [new Error('injected'), { retryAfterMs: 300 }, undefined][roll(3)];
  }

  async function alone() {
    demand(!stopped, 'nothing is admitted after stop');
    demand(!inRefresh, 'fetches and applies never overlap');
    inRefresh = true;
    await misbehave().finally(() => (inRefresh = false));
  }

  const handle = createRevisionSync<number>({
    topic: 'notes',
    throttling: THROTTLINGS[roll(THROTTLINGS.length)],
    jitterMs: roll(2) * 100,
    maxLagRetries: 1000, // giving up is a scenario of its own; here the lag must end first
    subscriber: {
      async subscribe(handler, context: SubscriptionContext) {
        await misbehave();
        listeners.set(handler, context);
        demand(listeners.size === 1, 'one subscription at a time');
        return () => demand(listeners.delete(handler), 'unsubscribe runs once');
      },
    },
    provider: {
      async getSnapshot({ minRevision }) {
        // Only lag behind an announcement can be noticed, so only that is injected.
        const data = minRevision && faulty() ? roll(Number(minRevision)) : source;
        await alone();
        return { revision: faulty() ? '01' : String(data), data };
      },
    },
    applier: {
      async apply({ data }) {
        demand(data > copy, 'revisions never go back');
        await alone();
        copy = data;
      },
    },
    confirm: misbehave,
    onError: () => demand(!stopped, 'nothing is reported after stop'),
  });

  const emit = (event: unknown) => listeners.forEach((_, handler) => handler(event as InvalidationEvent));
  const announce = (revision: number) => emit({ topic: 'notes', revision: String(revision) });
  const call = (result: Promise<void>) => {
    unsettled++;
    void result.catch(() => {}).then(() => unsettled--);
  };
  const actions = [
    () => call(handle.start()),
    () => call(handle.start()),
    () => call(handle.refresh()),
    () => announce(++source),
    (revision = ++source) => void dawdle().then(() => [revision, revision - 1].forEach(announce)),
    () => {
      source++;
      listeners.forEach((context) => context.resync());
    },
    () => emit(null),
  ];

  const steps = seed % 2 ? 60 : roll(60);
  for (let step = 0; step < steps; step++) {
    actions[roll(actions.length)]();
    if (roll(4)) await vi.advanceTimersByTimeAsync(roll(3) * roll(40));
  }
  if (seed % 2) {
    calm = true;
    await vi.advanceTimersByTimeAsync(1000);
    call(handle.start());
    await vi.advanceTimersByTimeAsync(60_000);
    demand(copy === source && handle.getLocalRevision() === String(source), 'the copy converges');
    demand(!handle.getStatus().dirty, 'a converged handle is clean');
  }

  handle.stop();
  stopped = true;
  const final = handle.getLocalRevision();
  for (const action of actions) action();
  await vi.advanceTimersByTimeAsync(100); // longer than any callback dawdles
  demand(handle.getLocalRevision() === final, 'the revision stays after stop');
  demand(listeners.size === 0, 'no subscription leaks');
  demand(vi.getTimerCount() === 0, 'no timer leaks');
  demand(unsettled === 0, 'every call settles');
  return broken;
}
