import { fieldsOf } from './revision.js';

/** setTimeout fires at once when given more. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_RETRY_AFTER_MS = 3_600_000;

export function check(ok: boolean, rule: string): void {
  if (!ok) throw new TypeError(rule);
}

/** Refuses any of the named options that is set but is no usable count or duration. */
export function checkNumbers(options: Record<string, unknown>): void {
  for (const [name, value = 0] of Object.entries(options)) {
    check(
      typeof value === 'number' && value >= 0 && value <= MAX_TIMER_MS,
      `${name} must be a number from 0 to ${MAX_TIMER_MS}`,
    );
  }
}

export function createAlarm() {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const alarm = {
    isSet: () => timer !== undefined,
    clear() {
      clearTimeout(timer);
      timer = undefined;
    },
    set(ms: number, ring: () => void) {
      alarm.clear();
      timer = setTimeout(() => {
        timer = undefined;
        ring();
      }, Math.min(ms, MAX_TIMER_MS));
    },
    /** Leaves a running alarm alone, so that repeated calls cannot put it off for ever. */
    setOnce(ms: number, ring: () => void) {
      if (!alarm.isSet()) alarm.set(ms, ring);
    },
  };
  return alarm;
}

/** The wait after the nth failure in a row. */
export const backoff = (initialMs: number, limitMs: number, n: number, multiplier = 2) =>
  Math.min(initialMs && initialMs * multiplier ** (n - 1), limitMs);

/** Shortens a wait by a random part of it, up to the given fraction. */
export const spread = (ms: number, fraction: number) => ms * (1 - fraction * Math.random());

export const isPermanent = (error: unknown) => fieldsOf(error).permanent === true;

export function retryAfter(error: unknown): number {
  const ms = fieldsOf(error).retryAfterMs;
  return typeof ms === 'number' && ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : 0;
}

/** Resolves after `ms`, or as soon as the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener('abort', end);
    if (signal?.aborted) end();
  });
}

/** Gives up on a call after `ms` or when `parent` aborts, even if it ignores its signal. */
export async function withTimeout<T>(
  ms: number,
  parent: AbortSignal,
  call: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const control = new AbortController();
  let abort!: () => void;
  const aborted = new Promise<never>((_, reject) => {
    abort = () => {
      reject(new Error(parent.aborted ? 'Stopped' : `Timed out after ${ms} ms`));
      control.abort();
    };
  });
  const timer = setTimeout(abort, ms);
  parent.addEventListener('abort', abort);
  try {
    if (parent.aborted) abort();
    return await Promise.race([aborted, parent.aborted ? aborted : (async () => call(control.signal))()]);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener('abort', abort);
  }
}

/** A result that several callers wait for, or none does. */
export interface Outcome {
  promise: Promise<void>;
  resolve: () => void;
  reject: (error: unknown) => void;
}

export function createOutcome(): Outcome {
  const outcome = {} as Outcome;
  outcome.promise = new Promise((resolve, reject) => Object.assign(outcome, { resolve, reject }));
  outcome.promise.catch(() => {}); // a failure is reported elsewhere too
  return outcome;
}
