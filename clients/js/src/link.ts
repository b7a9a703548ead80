import type { ConnectionOptions, Msg, NatsConnection } from '@nats-io/nats-core';
import { fieldsOf } from './revision.js';
import { check } from './timing.js';

/** Finds a dead link within about a minute. */
const PING_INTERVAL_MS = 20_000;

/** synchint's edge-token answer. */
export interface EdgeGrant {
  url: string;
  token: string;
  subject_prefix: string;
  /** Not needed: the server disconnects at expiry, whatever the device's clock says. */
  expires_at?: string;
}

export type Connect = (options: ConnectionOptions) => Promise<NatsConnection>;

/** One connection, subscribed to all of a recipient's topics. It never reconnects. */
export interface Link {
  /** Resolves when events can no longer be relied on to arrive. */
  lost: Promise<void>;
  ping(): Promise<void>;
  close(): void;
}

export async function openLink(
  connect: Connect,
  grant: EdgeGrant,
  timeout: number,
  signal: AbortSignal,
  deliver: (escapedTopic: string, payload: unknown) => void,
): Promise<Link> {
  const { url, token, subject_prefix: prefix } = fieldsOf(grant);
  check(
    [url, token, prefix].every((field) => field && typeof field === 'string') &&
      /^[^\s.*>]+(\.[^\s.*>]+)*$/.test(grant.subject_prefix),
    'The edge grant needs url, token and subject_prefix; relay the edge-token answer unchanged',
  );
  check(!signal.aborted, 'The grant came too late');
  const connection = await connect({
    servers: grant.url,
    token: grant.token,
    reconnect: false,
    pingInterval: PING_INTERVAL_MS,
    timeout,
  });

  let close!: () => void;
  const lost = new Promise<void>((resolve) => (close = resolve));
  // Closing a dead socket can take long, so nothing waits for it.
  lost.then(() => connection.close()).catch(() => {});
  void connection.closed().then(close);
  signal.addEventListener('abort', close);
  if (signal.aborted) close();

  let denial: Error | undefined;
  try {
    void untilStale(connection).then(close, close);
    // With a callback the client queues nothing and so drops nothing. The server cuts off a slow reader.
    connection.subscribe(`${grant.subject_prefix}.>`, {
      callback(error, message) {
        if (!error) return deliver(message.subject.slice(grant.subject_prefix.length + 1), decode(message));
        denial = error;
        close();
      },
    });
    await Promise.race([connection.flush(), lost.then(() => Promise.reject(new Error('The edge closed the connection')))]);
  } catch (error) {
    close();
    throw denial ?? error;
  }
  if (denial) throw denial;
  return { lost, close, ping: () => connection.flush() };
}

async function untilStale(connection: NatsConnection) {
  for await (const { type } of connection.status()) {
    if (type === 'staleConnection' || type === 'error') return;
  }
}

/** Leaves a payload that is not JSON as text, for the handle to report. */
function decode(message: Msg): unknown {
  try {
    return message.json();
  } catch {
    return message.string();
  }
}
