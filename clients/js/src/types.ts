export type Topic = string;

/** A uint64 as a decimal string with no sign, space or leading zero. */
export type Revision = string;

/** Says only that something newer exists. */
export interface InvalidationEvent {
  topic: Topic;
  revision: Revision;
  /** The device that made the change, if it is this recipient's own. */
  sourceId?: string;
  timestampMs?: number;
}

export interface SnapshotEnvelope<T> {
  revision: Revision;
  data: T;
}

export type Unsubscribe = () => void;

/** What a subscriber may tell its handle, besides events. */
export interface SubscriptionContext {
  topic: Topic;
  /** Events may have been missed. A refresh follows within `resyncJitterMs`. */
  resync(): void;
  /** The handle's own `refresh`. */
  refresh(): Promise<void>;
  /** Reports trouble with the subscription, which the subscriber goes on repairing. */
  fail(error: unknown): void;
}

export interface InvalidationSubscriber {
  /** Resolves once no later event can be missed unnoticed. The handler checks what it is given. */
  subscribe(
    handler: (event: InvalidationEvent) => void,
    context?: SubscriptionContext,
  ): Promise<Unsubscribe> | Unsubscribe;
}

/** What the handle has and wants. A provider may ignore it. */
export interface SnapshotRequest {
  topic: Topic;
  /** Set if there is a copy, so the answer may be a delta or `NOT_MODIFIED`. */
  localRevision?: Revision;
  /** The highest revision announced. A replica below it is lagging. */
  minRevision?: Revision;
  /** Aborts at `stop` and after `timeoutMs`. */
  signal: AbortSignal;
}

/** A provider's answer that the source is still at `localRevision`. */
export const NOT_MODIFIED = 'not-modified';

export type SnapshotAnswer<T> = SnapshotEnvelope<T> | typeof NOT_MODIFIED;

/** A provider of whole snapshots, which anyone may call. */
export interface SnapshotProvider<T> {
  getSnapshot(request?: SnapshotRequest): Promise<SnapshotEnvelope<T>>;
}

/** What a handle needs of a provider. Every `SnapshotProvider` is one. */
export interface SnapshotSource<T> {
  getSnapshot(request: SnapshotRequest): Promise<SnapshotAnswer<T>> | SnapshotAnswer<T>;
}

export interface SnapshotApplier<T> {
  apply(snapshot: SnapshotEnvelope<T>): unknown;
}

/** Properties that a provider's or applier's error may carry. */
export interface RetryAdvice {
  /** Not worth retrying. The next event, poll or `refresh` still fetches. */
  permanent?: boolean;
  /** A server's Retry-After: no automatic fetch for this long, up to an hour. */
  retryAfterMs?: number;
}

export interface Logger {
  debug(message: string, extra?: unknown): void;
  warn(message: string, extra?: unknown): void;
  error(message: string, extra?: unknown): void;
}

/** `start`, `invalidation` and `throttle` are never reported; code for @statesync/core may name them. */
export type SyncPhase =
  | 'subscribe'
  | 'getSnapshot'
  | 'protocol'
  | 'apply'
  | 'confirm'
  | 'refresh'
  | 'start'
  | 'invalidation'
  | 'throttle';

export interface SyncErrorContext {
  phase: SyncPhase;
  topic?: Topic;
  /** The value that was thrown. */
  error: unknown;
  localRevision?: Revision;
  /** Of the event that caused the refresh. */
  eventRevision?: Revision;
  snapshotRevision?: Revision;
  sourceId?: string;
  /** A malformed event, as it arrived. */
  sourceEvent?: unknown;
  /** How many tries in a row have failed. */
  attempt?: number;
  willRetry?: boolean;
  nextDelayMs?: number;
}

export interface SyncStatus {
  /** `start` succeeded and `stop` has not been called. */
  started: boolean;
  syncing: boolean;
  /** There is no copy yet, or a refresh is running or owed. */
  dirty: boolean;
  /** The last snapshot was older than the copy: a lagging replica or, if it lasts, a restored database. */
  sourceBehind: boolean;
  revision: Revision;
  lastSuccessMs?: number;
  /** Of the last refresh. */
  error?: unknown;
}

export interface RevisionSyncHandle {
  /** Subscribes, then loads the first snapshot. A failure rolls back. Concurrent calls share one outcome. */
  start(): Promise<void>;
  /** Unsubscribes and admits no further apply, for good. */
  stop(): void;
  /** Settles as the first fetch and apply begun after the call. Never await it in `apply`. */
  refresh(): Promise<void>;
  /** A refresh that forgets the local revision first, to follow a source whose revisions went back. */
  reset(): Promise<void>;
  getLocalRevision(): Revision;
  getStatus(): SyncStatus;
}
