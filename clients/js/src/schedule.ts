import type { Timings } from './options.js';
import { isAbove } from './revision.js';
import { createThrottledHandler, PATIENCE, type InvalidationThrottlingOptions } from './throttle.js';
import { backoff, createAlarm, isPermanent, retryAfter, spread } from './timing.js';
import type { InvalidationEvent, Revision } from './types.js';

export type Schedule = ReturnType<typeof createSchedule>;

/** Decides when a subscribed handle refreshes of its own accord. It lasts as long as one subscription. */
export function createSchedule(
  timings: Timings,
  throttling: InvalidationThrottlingOptions = {},
  local: () => Revision,
  onDue: () => void,
) {
  let wanted: InvalidationEvent | undefined; // the highest announcement that no running fetch answers
  let owed = false; // a fetch is needed whatever was announced
  let due = false; // throttling, jitter and backoff are over
  let held = false; // a server's Retry-After is running
  let lagging: Revision | undefined; // the announced revision that snapshots fall short of
  let lags = 0;
  const jitter = createAlarm();
  const catchUp = createAlarm(); // for events that the throttle drops
  const next = createAlarm(); // the retry or the poll
  const throttle = createThrottledHandler(() => wakeWithin(timings.jitterMs), throttling);

  const unmet = (event?: InvalidationEvent) => (event && isAbove(event.revision, local()) ? event : undefined);
  const isBehind = () => owed || !!unmet(wanted);
  const retryDelay = (n: number) => spread(backoff(timings.retryDelayMs, timings.maxRetryDelayMs, n), 0.5);

  function want(event?: InvalidationEvent) {
    if (!wanted || (event && isAbove(event.revision, wanted.revision))) wanted = event;
  }

  function wake() {
    due = true;
    onDue();
  }

  function wakeWithin(ms: number) {
    if (ms) jitter.setOnce(spread(ms, 1), wake);
    else wake();
  }

  function refreshAfter(ms = spread(timings.pollIntervalMs, 0.2)) {
    if (!ms) return;
    next.set(ms, () => {
      owed = true;
      held = false;
      wake();
    });
  }

  /** Called as a fetch begins, which serves every reason for one. Returns the event that it must reach. */
  function begin() {
    const target = unmet(wanted);
    wanted = undefined;
    owed = due = held = false;
    jitter.clear();
    catchUp.clear();
    next.clear();
    return target;
  }

  return {
    isBehind,
    isDue: () => due && !held && isBehind(),
    begin,
    announce(event: InvalidationEvent) {
      want(event);
      const { throttleMs, leading, trailing } = throttling;
      if (throttleMs && trailing === false && leading !== false) catchUp.setOnce(PATIENCE * throttleMs, wake);
      throttle.trigger();
    },
    resync() {
      owed = true;
      wakeWithin(timings.resyncJitterMs);
    },
    /** Returns the wait before the retry, if there is to be one. */
    failed(target: InvalidationEvent | undefined, error: unknown, failures: number) {
      owed = true;
      want(target);
      const ms = isPermanent(error) ? undefined : retryAfter(error) + retryDelay(failures);
      held = !!ms && retryAfter(error) > 0;
      refreshAfter(ms);
      return ms;
    },
    /** Returns false on giving up on the target. */
    succeeded(target?: InvalidationEvent) {
      const missed = unmet(target)?.revision;
      lags = missed === lagging ? lags + 1 : 1;
      const retrying = !!missed && lags <= timings.maxLagRetries;
      lagging = retrying ? missed : undefined;
      if (retrying) want(target);
      refreshAfter(retrying ? retryDelay(lags) : undefined);
      return retrying || !missed;
    },
    dispose() {
      begin();
      throttle.dispose();
    },
  };
}
