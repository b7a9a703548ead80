import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import {
  createRevisionSync,
  NOT_MODIFIED,
  type InvalidationEvent,
  type RetryAdvice,
  type RevisionSyncOptions,
  type SubscriptionContext,
  type SyncErrorContext,
} from '../src/index.js';
import { createOutcome, type Outcome } from '../src/timing.js';
import { load } from './testdata.js';

type Fault = RetryAdvice & { times: number };

interface Scenario {
  name: string;
  options?: Partial<RevisionSyncOptions<string>>;
  steps: [string, never, never][];
}

/** Plays every callback of one handle. The README beside the scenarios describes it. */
function createWorld({ options }: Scenario) {
  const seen = {
    calls: [] as string[],
    subscribes: 0,
    subscriptions: 0,
    fetches: 0,
    cancelled: 0,
    request: {},
    applied: [] as string[],
    confirmed: [] as string[],
    filtered: [] as InvalidationEvent[],
    errors: [] as string[],
    report: undefined as SyncErrorContext | undefined,
  };
  const faults = new Map<string, Fault>();
  const gates = new Map<string, Outcome>();
  let source = '1';
  let emit: (event: InvalidationEvent) => void;
  let context: SubscriptionContext;

  function mayThrow(callback: string) {
    const fault = faults.get(callback);
    if (fault && fault.times-- > 0) throw Object.assign(new Error('injected'), fault);
  }

  async function pass(callback: string) {
    await gates.get(callback)?.promise;
    mayThrow(callback);
  }

  const handle = createRevisionSync<string>({
    ...options,
    topic: 'notes',
    subscriber: {
      async subscribe(handler, given: SubscriptionContext) {
        seen.subscribes++;
        [emit, context] = [handler, given];
        await pass('subscribe');
        seen.subscriptions++;
        return () => {
          seen.subscriptions--;
          mayThrow('unsubscribe');
        };
      },
    },
    provider: {
      async getSnapshot({ localRevision, minRevision, signal }) {
        const revision = source;
        seen.fetches++;
        seen.request = { local: localRevision, min: minRevision };
        signal.addEventListener('abort', () => seen.cancelled++);
        await pass('fetch');
        return revision === 'not-modified' ? NOT_MODIFIED : { revision, data: revision };
      },
    },
    applier: { apply: ({ data }) => pass('apply').then(() => seen.applied.push(data)) },
    confirm: ({ revision }) => pass('confirm').then(() => seen.confirmed.push(revision)),
    shouldRefresh(event) {
      seen.filtered.push(event);
      mayThrow('shouldRefresh');
      return event.sourceId !== 'self';
    },
    onError(report) {
      seen.errors.push(report.phase);
      seen.report = report;
      mayThrow('onError');
    },
  });

  function call(result: Promise<void>) {
    const index = seen.calls.push('pending') - 1;
    result.then(
      () => (seen.calls[index] = 'ok'),
      (error: Error) => (seen.calls[index] = error.message.includes('start() called after stop()') ? 'stopped' : 'failed'),
    );
  }

  const steps: Record<string, (first: never, second: never) => unknown> = {
    start: () => call(handle.start()),
    refresh: () => call(handle.refresh()),
    stop: () => handle.stop(),
    reset: () => void handle.reset(),
    event: (revision: string) => emit({ topic: 'notes', revision }),
    payload: (payload: InvalidationEvent) => emit(payload),
    resync: () => context.resync(),
    trouble: () => context.fail(new Error('injected')),
    source: (revision: string) => (source = revision),
    fail: (callback: string, fault?: Partial<Fault>) => faults.set(callback, { times: 1, ...fault }),
    hold: (callback: string) => gates.set(callback, createOutcome()),
    step(callback: string) {
      gates.get(callback)?.resolve();
      gates.set(callback, createOutcome());
    },
    release: (callback: string) => gates.get(callback)?.resolve(),
    wait: (ms: number) => vi.advanceTimersByTimeAsync(ms),
    expect({ report, ...want }: { report?: object }) {
      const got: Record<string, unknown> = { ...seen, ...handle.getStatus(), local: handle.getLocalRevision() };
      expect(Object.fromEntries(Object.keys(want).map((key) => [key, got[key]]))).toEqual(want);
      if (report) expect(seen.report).toMatchObject(report);
    },
  };
  return { handle, seen, steps };
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.for(load<Scenario[]>('scenarios.json'))('$name', async (scenario) => {
  const { handle, seen, steps } = createWorld(scenario);
  for (const [verb, first, second] of scenario.steps) {
    await steps[verb](first, second);
    await vi.advanceTimersByTimeAsync(0);
  }
  handle.stop();
  await vi.advanceTimersByTimeAsync(0);
  expect(seen.subscriptions).toBe(0);
  expect(vi.getTimerCount()).toBe(0);
});
