import type { Revision, SnapshotEnvelope } from '@synchint/client';
import type { EdgeGrant } from '@synchint/client/nats';

export interface Note {
  title: string;
  body: string;
  editor: string;
  members: string[];
}

/** A simulated device: its provider's count of pushes, and synchint's explanation. */
export interface Gadget {
  user: string;
  device: string;
  provider: string;
  pushes: number;
  state: string;
  answer: string;
  recent_attempts: { revisions: Revision[] }[];
}

export class Refusal extends Error {
  /** Tells the handle not to retry. */
  readonly permanent: boolean;

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
    this.permanent = status < 500;
  }
}

export type Api = Awaited<ReturnType<typeof signIn>>;

/** The token lives in this page alone, so that two tabs can be two users. */
export async function signIn(user: string, topic: string) {
  const headers = new Headers({ 'Content-Type': 'application/json' });

  async function call<T>(method: string, path: string, body?: object, signal?: AbortSignal): Promise<T> {
    const response = await fetch(`/api/${path}`, { method, headers, signal, body: JSON.stringify(body) });
    if (!response.ok) throw new Refusal(response.status, await response.text());
    return response.json() as Promise<T>;
  }

  const { token, users } = await call<{ token: string; users: string[] }>('POST', 'session', { user });
  headers.set('Authorization', `Bearer ${token}`);
  const note = `notes/${encodeURIComponent(topic)}`;
  return {
    user,
    users,
    edgeToken: (signal: AbortSignal) => call<EdgeGrant>('POST', 'edge-token', undefined, signal),
    snapshot: (signal: AbortSignal) => call<SnapshotEnvelope<Note>>('GET', note, undefined, signal),
    synced: (revision: Revision, signal: AbortSignal) => call('POST', `${note}/synced`, { revision }, signal),
    edit: (body: string) => call<{ revision: Revision }>('PUT', note, { body }),
    share: (member: string, shared: boolean) => call(shared ? 'PUT' : 'DELETE', `${note}/members/${encodeURIComponent(member)}`),
    gadgets: () => call<Gadget[]>('GET', 'gadgets'),
  };
}
