import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import * as client from '../src/index.js';
import { escapeId } from '../src/subject.js';
import { load } from './testdata.js';

const { createRevisionSync, createThrottledHandler, withRetry, withRetryReporting } = client;

const plain = (): client.RevisionSyncOptions<number> => ({
  topic: 'notes',
  subscriber: { subscribe: () => () => {} },
  provider: { getSnapshot: () => ({ revision: '1', data: 1 }) },
  applier: { apply() {} },
});
const spyLogger = () => ({ debug: vi.fn(), warn: vi.fn(), error: vi.fn() });
const boom = new Error('boom');
const explode = () => {
  throw boom;
};

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test('revision vectors', () => {
  const { ascending, refused } = load<{ ascending: string[]; refused: unknown[] }>('revisions.json');
  expect(ascending.filter(client.isCanonicalRevision)).toEqual(ascending);
  expect(refused.filter(client.isCanonicalRevision)).toEqual([]);
  expect(ascending[0]).toBe(client.ZERO_REVISION);
  ascending.forEach((a, i) => ascending.forEach((b, j) => expect(client.compareRevisions(a, b)).toBe(Math.sign(i - j))));
});

test('subject vectors', () => {
  const { escaped, refused } = load<{ escaped: { id: string; token: string }[]; refused: string[] }>('subjects.json');
  expect(escaped.map(({ id }) => ({ id, token: escapeId(id) }))).toEqual(escaped);
  for (const id of [...refused, '\ud800']) expect(() => escapeId(id)).toThrow('An id must be');
});

describe('the handle', () => {
  test.for<[string, unknown]>([
    ['topic', ' '],
    ['topic', 7],
    ['subscriber', undefined],
    ['provider', {}],
    ['applier', () => {}],
    ['onError', 'log'],
    ['jitterMs', -1],
    ['pollIntervalMs', Infinity],
    ['timeoutMs', 0],
    ['maxRetryDelayMs', 1],
    ['maxLagRetries', '3'],
  ])('names a bad %s', ([name, value]) => {
    expect(() => createRevisionSync({ ...plain(), [name]: value })).toThrow(name);
  });

  test('checks nested options and revisions at construction', () => {
    expect(() => createRevisionSync({ ...plain(), throttling: { debounceMs: NaN } })).toThrow('debounceMs');
    expect(() => createRevisionSync({ ...plain(), initialRevision: '01' })).toThrow('initial revision');
  });

  test('calls collaborators as methods and passes on only the envelope', async () => {
    const subscriber = { subscribe: vi.fn(() => () => {}) };
    const provider = { getSnapshot: vi.fn(() => ({ revision: '1', data: 1, more: true })) };
    const applier = { apply: vi.fn() };
    await createRevisionSync({ topic: 'notes', subscriber, provider, applier }).start();
    expect(subscriber.subscribe.mock.contexts[0]).toBe(subscriber);
    expect(provider.getSnapshot.mock.contexts[0]).toBe(provider);
    expect(applier.apply.mock.contexts[0]).toBe(applier);
    expect(applier.apply.mock.calls).toEqual([[{ revision: '1', data: 1 }]]);
  });

  test('keeps an error’s identity, logs it first, and outlives its observers', async () => {
    const logger = { ...spyLogger(), error: vi.fn(explode) };
    const onError = vi.fn(() => Promise.reject(new Error('observer')));
    const handle = createRevisionSync({ ...plain(), applier: { apply: explode }, logger, onError });
    await expect(handle.start()).rejects.toBe(boom);
    expect(onError).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ phase: 'apply', error: boom }));
    expect(logger.error).toHaveBeenCalledBefore(onError);
    expect(logger.error).toHaveBeenLastCalledWith('onError threw', expect.anything());
  });

  test.for([null, undefined, { revision: '01' }])('refuses the snapshot %j as a protocol error', async (snapshot) => {
    const onError = vi.fn();
    const handle = createRevisionSync({ ...plain(), provider: { getSnapshot: () => snapshot as never }, onError });
    await expect(handle.refresh()).rejects.toThrow('Non-canonical snapshot revision');
    expect(onError).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ phase: 'protocol' }));
  });

  test('can be stopped from its own apply', async () => {
    const handle = createRevisionSync({ ...plain(), applier: { apply: (): void => handle.stop() } });
    await expect(handle.start()).rejects.toThrow('start() called after stop()');
    expect(handle.getLocalRevision()).toBe('0');
  });

  test('tells of its status', async () => {
    const onStatus = vi.fn();
    await createRevisionSync({ ...plain(), onStatus }).start();
    expect(onStatus.mock.calls.flat()).toMatchObject([
      { started: false, syncing: true, dirty: true },
      { started: false, syncing: false, dirty: false, revision: '1', lastSuccessMs: Date.now() },
      { started: true },
    ]);
  });
});

describe('a lone throttle', () => {
  test('shows what is pending and drops it when disposed', () => {
    const fire = vi.fn();
    const throttle = createThrottledHandler(fire, { throttleMs: 100 });
    throttle.trigger();
    expect(throttle.hasPending()).toBe(false);
    throttle.trigger();
    expect(throttle.hasPending()).toBe(true);
    throttle.dispose();
    throttle.dispose();
    throttle.trigger();
    expect([throttle.hasPending(), vi.getTimerCount(), fire.mock.calls.length]).toEqual([false, 0, 1]);
  });

  test('warns that it never fires with both edges off', () => {
    const [warn, fire] = [vi.spyOn(console, 'warn').mockReturnValue(), vi.fn()];
    createThrottledHandler(fire, { throttleMs: 100, leading: false, trailing: false }).trigger();
    vi.runAllTimers();
    expect(warn).toHaveBeenCalledOnce();
    expect(fire).not.toHaveBeenCalled();
  });
});

describe('withRetry', () => {
  test.for<[client.RetryPolicy, object, number[]]>([
    [{ maxAttempts: undefined }, boom, [500, 1000]],
    [{ maxAttempts: 4, backoffMultiplier: 10, maxDelayMs: 600 }, boom, [500, 600, 600]],
    [{}, { retryAfterMs: 700 }, [700, 1000]],
    [{}, { permanent: true }, []],
  ])('with %j and %j waits %j', async ([policy, error, waits]) => {
    const [onRetry, began] = [vi.fn(), Date.now()];
    const provider = withRetry({ getSnapshot: () => Promise.reject(error) }, policy, onRetry);
    await Promise.all([expect(provider.getSnapshot()).rejects.toBe(error), vi.runAllTimersAsync()]);
    expect(onRetry.mock.calls.flat()).toEqual(waits.map((nextDelayMs, i) => ({ attempt: i + 1, error, nextDelayMs })));
    expect(Date.now() - began).toBe(waits.reduce((sum, ms) => sum + ms, 0));
  });

  test('ends when onRetry throws', async () => {
    await expect(withRetry({ getSnapshot: () => Promise.reject(new Error()) }, {}, explode).getSnapshot()).rejects.toBe(boom);
  });

  test('reports each retry, and stops waiting at stop', async () => {
    const [logger, onError, getSnapshot] = [spyLogger(), vi.fn(explode), vi.fn(explode)];
    const provider = withRetryReporting<number>({ getSnapshot }, { topic: 'notes', logger, onError });
    const handle = createRevisionSync({ ...plain(), provider });
    const refreshed = handle.refresh();
    await vi.advanceTimersByTimeAsync(500);
    handle.stop();
    await refreshed;
    expect([getSnapshot.mock.calls.length, logger.warn.mock.calls.length, vi.getTimerCount()]).toEqual([2, 2, 0]);
    const report = { phase: 'getSnapshot', topic: 'notes', error: boom, attempt: 2, willRetry: true, nextDelayMs: 1000 };
    expect(onError).toHaveBeenLastCalledWith(report);
  });
});

test('tagLogger merges, nests or passes its tags', () => {
  const base = spyLogger();
  for (const extra of [{ b: 3 }, 'text', boom, undefined]) client.tagLogger(base, { a: 1, b: 2 }).warn('message', extra);
  expect(base.warn.mock.calls.map((call) => call[1])).toEqual([
    { a: 1, b: 3 },
    { a: 1, b: 2, extra: 'text' },
    { a: 1, b: 2, extra: boom },
    { a: 1, b: 2 },
  ]);
});

test('the console logger keeps debug off by default', () => {
  const debug = vi.spyOn(console, 'debug').mockReturnValue();
  client.noopLogger.debug('hidden');
  client.createConsoleLogger().debug('hidden');
  client.createConsoleLogger({ prefix: '[app]', debug: true }).debug('shown', 1);
  expect(debug.mock.calls).toEqual([['[app] shown', 1]]);
});
