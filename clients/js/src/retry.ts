import { report, type Observers } from './logger.js';
import { backoff, check, checkNumbers, isPermanent, retryAfter, sleep, spread } from './timing.js';
import type { SnapshotAnswer, SnapshotProvider, SnapshotRequest, SnapshotSource, Topic } from './types.js';

export interface RetryPolicy {
  /** The first included. Default 3. */
  maxAttempts?: number;
  /** Default 500. */
  initialDelayMs?: number;
  /** Default 2. */
  backoffMultiplier?: number;
  /** Default 10000. */
  maxDelayMs?: number;
  /** The part of each wait, 0 to 1, that may be cut at random. Default 0. */
  jitter?: number;
}

export interface RetryReportingOptions extends Observers {
  topic: Topic;
  policy?: RetryPolicy;
}

type OnRetry = (retry: { attempt: number; error: unknown; nextDelayMs: number }) => void;

/**
 * Repeats a fetch within one refresh, so that `start` or `refresh` outlasts a brief fault. A started
 * handle retries failed refreshes without it. Throwing from `onRetry` ends the retries.
 */
export function withRetry<T>(provider: SnapshotProvider<T>, policy?: RetryPolicy, onRetry?: OnRetry): SnapshotProvider<T>;
export function withRetry<T>(provider: SnapshotSource<T>, policy?: RetryPolicy, onRetry?: OnRetry): SnapshotSource<T>;
export function withRetry<T>(
  provider: SnapshotSource<T>,
  { maxAttempts = 3, initialDelayMs = 500, backoffMultiplier = 2, maxDelayMs = 10_000, jitter = 0 }: RetryPolicy = {},
  onRetry?: OnRetry,
): SnapshotSource<T> {
  checkNumbers({ initialDelayMs, backoffMultiplier, maxDelayMs });
  check(maxAttempts >= 1, 'maxAttempts must be at least 1');
  check(jitter >= 0 && jitter <= 1, 'jitter must be from 0 to 1');
  return {
    async getSnapshot(request: SnapshotRequest): Promise<SnapshotAnswer<T>> {
      const signal = (request as SnapshotRequest | undefined)?.signal; // a SnapshotProvider may be called bare
      for (let attempt = 1; ; attempt++) {
        try {
          return await provider.getSnapshot(request);
        } catch (error) {
          if (attempt >= maxAttempts || isPermanent(error) || signal?.aborted) throw error;
          const delayMs = spread(backoff(initialDelayMs, maxDelayMs, attempt, backoffMultiplier), jitter);
          const nextDelayMs = Math.max(delayMs, retryAfter(error));
          onRetry?.({ attempt, error, nextDelayMs });
          await sleep(nextDelayMs, signal);
          if (signal?.aborted) throw error;
        }
      }
    },
  };
}

/** `withRetry` that logs and reports each failure but the last, which the handle reports. */
export function withRetryReporting<T>(provider: SnapshotProvider<T>, options: RetryReportingOptions): SnapshotProvider<T>;
export function withRetryReporting<T>(provider: SnapshotSource<T>, options: RetryReportingOptions): SnapshotSource<T>;
export function withRetryReporting<T>(provider: SnapshotSource<T>, options: RetryReportingOptions): SnapshotSource<T> {
  return withRetry(provider, options.policy, (retry) =>
    report(options, { phase: 'getSnapshot', topic: options.topic, willRetry: true, ...retry }, 'warn'),
  );
}
