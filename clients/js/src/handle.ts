import { log, observe, report } from './logger.js';
import { checkOptions, type RevisionSyncOptions } from './options.js';
import { checkRevision, fieldsOf, isAbove, parseEvent, ZERO_REVISION } from './revision.js';
import { createSchedule, type Schedule } from './schedule.js';
import { createOutcome, withTimeout, type Outcome } from './timing.js';
import {
  NOT_MODIFIED,
  type InvalidationEvent,
  type Revision,
  type RevisionSyncHandle,
  type SyncErrorContext,
  type SyncPhase,
  type SyncStatus,
  type Unsubscribe,
} from './types.js';

const STOPPED = 'start() called after stop(); create a new handle';

/** Returns an inactive handle that keeps one local copy of one topic current. */
export function createRevisionSync<T>(options: RevisionSyncOptions<T>): RevisionSyncHandle {
  const timings = checkOptions(options);
  const { topic, subscriber, provider, applier } = options;
  const life = new AbortController();
  const stopped = () => life.signal.aborted;

  let copy = options.initialRevision; // undefined until there is one
  const local = () => copy ?? ZERO_REVISION;
  let sourceBehind = false;
  let lastSuccessMs: number | undefined;
  let lastError: unknown;
  let failures = 0;

  let startup: Outcome | undefined; // these two last from the beginning of start until rollback or stop
  let schedule: Schedule | undefined;
  let unsubscribe: Unsubscribe | undefined;
  let started = false;

  let working = false;
  let syncing = false;
  let queued: Outcome | undefined; // the next refresh, if a caller asked for it
  let forget = false; // the next refresh begins by dropping the local revision
  let confirming = false;
  let unconfirmed: Revision | undefined;

  const getStatus = (): SyncStatus => ({
    started,
    syncing,
    dirty: !copy || syncing || failures > 0 || !!schedule?.isBehind(),
    sourceBehind,
    revision: local(),
    lastSuccessMs,
    error: lastError,
  });

  function notify() {
    if (!stopped()) observe(options, 'onStatus', () => options.onStatus?.(getStatus()));
  }

  function fail(phase: SyncPhase, error: unknown, event?: InvalidationEvent, more?: Partial<SyncErrorContext>) {
    if (stopped()) return;
    const cause = { eventRevision: event?.revision, sourceId: event?.sourceId };
    report(options, { phase, topic, error, localRevision: local(), ...cause, ...more });
  }

  function refresh(): Promise<void> {
    if (stopped()) return Promise.resolve();
    const { promise } = (queued ??= createOutcome());
    void work();
    return promise;
  }

  async function work() {
    if (working) return;
    working = true;
    while (queued || schedule?.isDue()) {
      const callers = queued;
      queued = undefined;
      await refreshOnce(callers);
    }
    working = false;
  }

  async function refreshOnce(callers?: Outcome) {
    let target = schedule?.begin();
    if (forget) {
      copy = target = undefined;
      forget = sourceBehind = false;
    }
    syncing = true;
    notify();
    let phase: SyncPhase = 'getSnapshot';
    let snapshotRevision: Revision | undefined;
    try {
      // A provider that fails below the minimum would fail for ever on a bogus announcement.
      const minRevision = failures > timings.maxLagRetries ? undefined : target?.revision;
      const answer = await withTimeout(timings.timeoutMs, life.signal, (signal) =>
        provider.getSnapshot({ topic, localRevision: copy, minRevision, signal }),
      );

      phase = 'protocol';
      const snapshot = fieldsOf(answer === NOT_MODIFIED ? { revision: copy } : answer);
      if (typeof snapshot.revision === 'string') snapshotRevision = snapshot.revision;
      const revision = checkRevision('snapshot', snapshot.revision);
      sourceBehind = isAbove(local(), revision);
      if (sourceBehind) log(options, 'warn', 'The source is behind the copy; if it was restored, call reset()', { topic });

      phase = 'apply';
      if (!stopped() && (!copy || isAbove(revision, copy))) {
        await applier.apply({ revision, data: snapshot.data as T });
        if (!stopped()) void confirm((copy = revision));
      }
      failures = 0;
      lastError = undefined;
      lastSuccessMs = Date.now();
      if (schedule && !schedule.succeeded(target)) {
        fail('refresh', new Error('Snapshots never reached the announced revision'), target, { snapshotRevision });
      }
    } catch (error) {
      if (!stopped()) {
        lastError = error;
        const attempt = ++failures;
        const nextDelayMs = schedule?.failed(target, error, attempt);
        const retry = started && nextDelayMs ? { willRetry: true, nextDelayMs } : { willRetry: false };
        fail(phase, error, target, { snapshotRevision, attempt, ...retry });
        callers?.reject(error);
      }
    }
    syncing = false;
    notify();
    callers?.resolve();
  }

  async function confirm(applied: Revision) {
    unconfirmed = applied;
    if (confirming || !options.confirm) return;
    confirming = true;
    while (unconfirmed) {
      const revision: Revision = unconfirmed;
      unconfirmed = undefined;
      await withTimeout(timings.timeoutMs, life.signal, (signal) => options.confirm?.({ topic, revision }, signal)).catch(
        (error: unknown) => fail('confirm', error, undefined, { snapshotRevision: revision }),
      );
    }
    confirming = false;
  }

  function onEvent(raw: unknown) {
    let event: InvalidationEvent;
    try {
      event = parseEvent(raw);
    } catch (error) {
      return fail('protocol', error, undefined, { sourceEvent: raw });
    }
    if (event.topic !== topic || !isAbove(event.revision, local())) return;
    try {
      if (options.shouldRefresh && !options.shouldRefresh({ ...event })) return;
    } catch (error) {
      fail('refresh', error, event); // a broken filter must not leave the copy stale
    }
    schedule?.announce(event);
  }

  /** Subscribes before it fetches, so that no change falls between the two. */
  async function open() {
    const own = (schedule = createSchedule(timings, options.throttling, local, () => void work()));
    const ifLive =
      (call: (value?: unknown) => void) =>
      (value?: unknown): void => {
        if (schedule === own) call(value);
      };
    try {
      unsubscribe = await subscriber.subscribe(ifLive(onEvent), {
        topic,
        refresh,
        resync: ifLive(own.resync),
        fail: ifLive((error) => fail('subscribe', error, undefined, { willRetry: true })),
      });
    } catch (error) {
      fail('subscribe', error, undefined, { willRetry: false });
      throw error;
    }
    await refresh();
    if (stopped()) throw new Error(STOPPED);
    started = true;
    notify();
  }

  /** Repeatable, since stop may come before subscribe has returned anything to release. */
  function close() {
    const release = unsubscribe;
    schedule?.dispose();
    startup = schedule = unsubscribe = undefined;
    started = false;
    observe(options, 'unsubscribe', () => release?.());
  }

  return {
    async start() {
      if (stopped()) throw new Error(STOPPED);
      if (startup) return startup.promise;
      const own = (startup = createOutcome());
      open().then(own.resolve, (error: unknown) => {
        close();
        own.reject(error);
      });
      return own.promise;
    },
    stop() {
      life.abort();
      startup?.reject(new Error(STOPPED));
      queued?.resolve();
      queued = undefined;
      close();
    },
    refresh,
    reset() {
      forget = true;
      return refresh();
    },
    getLocalRevision: local,
    getStatus,
  };
}
