import type { Observers } from './logger.js';
import { checkRevision, fieldsOf, isTopic } from './revision.js';
import type { InvalidationThrottlingOptions } from './throttle.js';
import { check, checkNumbers } from './timing.js';
import type {
  InvalidationEvent,
  InvalidationSubscriber,
  Revision,
  SnapshotApplier,
  SnapshotSource,
  SyncStatus,
  Topic,
} from './types.js';

export interface RevisionSyncOptions<T> extends Observers {
  topic: Topic;
  subscriber: InvalidationSubscriber;
  provider: SnapshotSource<T>;
  applier: SnapshotApplier<T>;

  /** Resumes a persisted copy. */
  initialRevision?: Revision;
  /** May drop an event, such as one with this device's own `sourceId`. */
  shouldRefresh?: (event: InvalidationEvent) => boolean;
  /**
   * Tells the product's backend of an applied revision, for synchint's `synced`. It runs beside the
   * sync, one call at a time, skipping to the newest revision. A failure is only reported.
   */
  confirm?: (synced: { topic: Topic; revision: Revision }, signal: AbortSignal) => unknown;
  /** Called before and after each refresh, and once started. */
  onStatus?: (status: SyncStatus) => unknown;

  /** Limits the refreshes that events cause. By default each passes straight through. */
  throttling?: InvalidationThrottlingOptions;
  /** Delays an event's refresh by up to this long, for topics that a crowd shares. Default 0. */
  jitterMs?: number;
  /** The same after a reconnect or dropped events. Default 1000. */
  resyncJitterMs?: number;
  /** Refreshes after about this long without a refresh. Default never. */
  pollIntervalMs?: number;
  /** Bounds each call of the provider and `confirm`. Default 30000. */
  timeoutMs?: number;
  /** Doubles with each failed or lagging refresh; each wait is 50 to 100% of it. Default 500. */
  retryDelayMs?: number;
  /** Default 30000. */
  maxRetryDelayMs?: number;
  /** Bounds the extra fetches for a revision that snapshots do not reach. Default 6. */
  maxLagRetries?: number;
}

export type Timings = ReturnType<typeof checkOptions>;

/** Throws on the first bad option, and returns the numbers with their defaults. */
export function checkOptions<T>(options: RevisionSyncOptions<T>) {
  const {
    jitterMs = 0,
    resyncJitterMs = 1000,
    pollIntervalMs = 0,
    timeoutMs = 30_000,
    retryDelayMs = 500,
    maxRetryDelayMs = Math.max(retryDelayMs, 30_000),
    maxLagRetries = 6,
  } = options;
  const fields = fieldsOf(options);
  check(isTopic(options.topic), 'topic must be a non-empty string');
  for (const [name, method] of Object.entries({ subscriber: 'subscribe', provider: 'getSnapshot', applier: 'apply' })) {
    // A bare function has an `apply` of its own, which would swallow every snapshot.
    const found = fieldsOf(fields[name])[method];
    check(typeof found === 'function' && found !== check.apply, `${name}.${method} must be a function`);
  }
  for (const name of ['shouldRefresh', 'confirm', 'onError', 'onStatus']) {
    check(!fields[name] || typeof fields[name] === 'function', `${name} must be a function`);
  }
  if (options.initialRevision !== undefined) checkRevision('initial', options.initialRevision);
  const { debounceMs, maxWaitMs, throttleMs } = options.throttling ?? {};
  const timings = { jitterMs, resyncJitterMs, pollIntervalMs, timeoutMs, retryDelayMs, maxRetryDelayMs, maxLagRetries };
  checkNumbers({ ...timings, debounceMs, maxWaitMs, throttleMs });
  check(timeoutMs > 0 && retryDelayMs > 0, 'timeoutMs and retryDelayMs must be above 0');
  check(maxRetryDelayMs >= retryDelayMs, 'maxRetryDelayMs must be at least retryDelayMs');
  return timings;
}
