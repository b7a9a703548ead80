import { useCallback, useEffect, useRef, useState } from 'react';
import { createRevisionSync } from './handle.js';
import type { RevisionSyncOptions } from './options.js';
import { ZERO_REVISION } from './revision.js';
import { backoff, isPermanent, retryAfter, sleep, spread } from './timing.js';
import type { RevisionSyncHandle, SyncStatus } from './types.js';

export type UseRevisionSyncOptions<T> = Omit<RevisionSyncOptions<T>, 'applier' | 'initialRevision'>;

export interface Synced<T> extends SyncStatus {
  /** The last snapshot's data; undefined until the first. */
  data?: T;
  refresh: () => Promise<void>;
  reset: () => Promise<void>;
}

type State<T> = Omit<Synced<T>, 'refresh' | 'reset'>;

const LOADING = { started: false, syncing: false, dirty: true, sourceBehind: false, revision: ZERO_REVISION };

/**
 * Keeps a topic's snapshot in component state while mounted, trying again if the start fails.
 * A new `topic` or `subscriber` begins afresh, so keep the subscriber stable. The provider and
 * callbacks may change on every render; timings are read once.
 */
export function useRevisionSync<T>(options: UseRevisionSyncOptions<T>): Synced<T> {
  const { topic, subscriber } = options;
  const [held, setHeld] = useState<{ topic: string; subscriber: unknown; state: State<T> }>();
  const latest = useRef(options);
  const current = useRef<RevisionSyncHandle | undefined>(undefined);

  useEffect(() => {
    latest.current = options;
  });

  // A stopped handle is dead for good, so each run of the effect makes its own, as StrictMode needs.
  useEffect(() => {
    const mounted = new AbortController();
    let state: State<T> = LOADING;
    const update = (change: Partial<State<T>>) => setHeld({ topic, subscriber, state: (state = { ...state, ...change }) });
    const handle = createRevisionSync<T>({
      ...latest.current,
      provider: { getSnapshot: (request) => latest.current.provider.getSnapshot(request) },
      applier: { apply: update },
      shouldRefresh: (event) => latest.current.shouldRefresh?.(event) ?? true,
      confirm: (synced, signal) => latest.current.confirm?.(synced, signal),
      onError: (context) => latest.current.onError?.(context),
      onStatus(status) {
        update(status);
        return latest.current.onStatus?.(status);
      },
    });
    current.current = handle;

    async function start(attempt: number) {
      try {
        await handle.start();
      } catch (error) {
        if (mounted.signal.aborted) return;
        update({ error });
        if (isPermanent(error)) return;
        const { retryDelayMs = 500, maxRetryDelayMs = 30_000 } = latest.current;
        await sleep(retryAfter(error) + spread(backoff(retryDelayMs, maxRetryDelayMs, attempt), 0.5), mounted.signal);
        void start(attempt + 1);
      }
    }
    void start(1);

    return () => {
      mounted.abort();
      handle.stop();
    };
  }, [topic, subscriber]);

  const refresh = useCallback(async () => current.current?.refresh(), []);
  const reset = useCallback(async () => current.current?.reset(), []);
  // Until the effect has run for a new topic, what is held is the old topic's.
  const state = held?.topic === topic && held.subscriber === subscriber ? held.state : LOADING;
  return { ...state, refresh, reset };
}
