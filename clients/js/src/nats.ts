import { wsconnect } from '@nats-io/nats-core';
import { openLink, type Connect, type EdgeGrant, type Link } from './link.js';
import { escapeId } from './subject.js';
import { backoff, check, checkNumbers, createOutcome, sleep, spread, withTimeout, type Outcome } from './timing.js';
import type { InvalidationEvent, InvalidationSubscriber, SubscriptionContext } from './types.js';

export { escapeId, type EdgeGrant };

const RECONNECT_DELAY_MS = 250;
const MAX_RECONNECT_DELAY_MS = 30_000;
/** How long a connection must last for the backoff to begin again. */
const STEADY_AFTER_MS = 1000;
const CLOSED = 'The NATS subscriber is closed';

export interface NatsSubscriberOptions {
  /** Asks the product's backend, which relays synchint's edge-token answer. Called before each connection. */
  getGrant: (signal: AbortSignal) => Promise<EdgeGrant>;
  /** Bounds one try at getting a grant, connecting and subscribing. Default 10000. */
  timeoutMs?: number;
  /** The longest that `pushHint` waits before refreshing. Default 1000. */
  pushJitterMs?: number;
  /** Default `wsconnect`. Wrap it to add options, or pass another transport's. */
  connect?: Connect;
}

export interface NatsSubscriber extends InvalidationSubscriber {
  /**
   * Refreshes every started handle at once, and replaces a connection that died unnoticed. It settles
   * when all have, rejecting if one failed. In a browser it is called for you.
   */
  foreground(): Promise<void>;
  /** `foreground` after a random wait, since one change may wake many devices. */
  pushHint(): Promise<void>;
  /** Ends the connection for good. Stop the handles too: they hear nothing more. */
  close(): void;
}

interface Route {
  handler: (event: InvalidationEvent) => void;
  context: SubscriptionContext;
  /** The try that it began by waiting for, whose result goes to `subscribe`. */
  since?: Outcome;
}

/**
 * Serves any number of handles from one connection. It connects for the first handle, and
 * reconnects with a new grant for as long as it has any.
 */
export function createNatsSubscriber(options: NatsSubscriberOptions): NatsSubscriber {
  const { timeoutMs = 10_000, pushJitterMs = 1000, connect = wsconnect } = options;
  check(typeof options.getGrant === 'function', 'getGrant must be a function');
  checkNumbers({ timeoutMs, pushJitterMs });
  check(timeoutMs > 0, 'timeoutMs must be above 0');

  const life = new AbortController();
  const routes = new Map<string, Set<Route>>(); // by escaped topic
  const allRoutes = () => [...routes.values()].flatMap((set) => [...set]);
  let link: Link | undefined;
  let attempt: Outcome | undefined; // the running or next try at connecting, while there is a supervisor
  let pause: AbortController | undefined; // cuts a reconnect's backoff short

  function deliver(escapedTopic: string, payload: unknown) {
    for (const route of [...(routes.get(escapedTopic) ?? [])]) route.handler(payload as InvalidationEvent);
  }

  /** Reconnects here, not in the NATS client: each connection needs a new grant, fetched asynchronously. */
  async function supervise(current: Outcome) {
    const unwatch = watchPage();
    for (let failures = 1; routes.size && !life.signal.aborted; failures++) {
      const tell = await tryToConnect(current);
      const tried = current;
      attempt = current = createOutcome();
      pause = new AbortController();
      if (!life.signal.aborted) for (const route of allRoutes()) if (route.since !== tried) tell(route.context);
      if (link) {
        const began = Date.now();
        await link.lost;
        link = undefined;
        pause = new AbortController();
        if (Date.now() - began >= STEADY_AFTER_MS) failures = 1;
      }
      if (life.signal.aborted) break;
      await sleep(spread(backoff(RECONNECT_DELAY_MS, MAX_RECONNECT_DELAY_MS, failures), 1), pause.signal);
    }
    unwatch();
    current.reject(new Error(CLOSED));
    attempt = undefined;
  }

  /** Settles the try, and returns what to tell the handles that subscribed before it. */
  async function tryToConnect(outcome: Outcome): Promise<(context: SubscriptionContext) => void> {
    try {
      link = await withTimeout(timeoutMs, life.signal, async (signal) =>
        openLink(connect, await options.getGrant(signal), timeoutMs, signal, deliver),
      );
      if (life.signal.aborted) link.close();
      outcome.resolve();
      return (context) => context.resync();
    } catch (error) {
      outcome.reject(life.signal.aborted ? new Error(CLOSED) : error);
      return (context) => context.fail(error);
    }
  }

  function checkLink() {
    pause?.abort();
    const probed = link;
    if (probed) withTimeout(timeoutMs, life.signal, probed.ping).catch(probed.close);
  }

  async function foreground() {
    checkLink();
    const refreshes = allRoutes().map(({ context }) => context.refresh());
    await Promise.allSettled(refreshes);
    await Promise.all(refreshes);
  }

  function watchPage(): () => void {
    if (typeof document === 'undefined') return () => {};
    const onVisible = () => {
      if (document.visibilityState === 'visible') foreground().catch(() => {}); // each handle reports its own
    };
    const onOnline = () => {
      checkLink();
      for (const { context } of allRoutes()) context.resync(); // a whole office may come back at once
    };
    document.addEventListener('visibilitychange', onVisible);
    addEventListener('online', onOnline);
    return () => {
      document.removeEventListener('visibilitychange', onVisible);
      removeEventListener('online', onOnline);
    };
  }

  return {
    async subscribe(handler, context) {
      if (!context) throw new TypeError('subscribe needs the context that createRevisionSync passes');
      if (life.signal.aborted) throw new Error(CLOSED);
      const key = escapeId(context.topic);
      const route: Route = { handler, context };
      routes.set(key, (routes.get(key) ?? new Set<Route>()).add(route));
      const unsubscribe = () => {
        const set = routes.get(key);
        if (set?.delete(route) && !set.size) routes.delete(key);
      };
      if (!attempt) void supervise((attempt = createOutcome()));
      if (!link) {
        route.since = attempt;
        pause?.abort();
        await attempt.promise.catch((error: unknown) => {
          unsubscribe();
          throw error;
        });
      }
      return unsubscribe;
    },
    foreground,
    async pushHint() {
      await sleep(spread(pushJitterMs, 1), life.signal);
      await foreground();
    },
    close() {
      life.abort();
      pause?.abort();
      link?.close();
    },
  };
}
