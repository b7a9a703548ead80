import type { InvalidationEvent, Revision } from './types.js';

export const ZERO_REVISION: Revision = '0';
const MAX_REVISION = '18446744073709551615';

/** Orders canonical revisions numerically, without going through a float. */
export function compareRevisions(a: Revision, b: Revision): -1 | 0 | 1 {
  if (a === b) return 0;
  return (a.length === b.length ? a < b : a.length < b.length) ? -1 : 1;
}

export const isAbove = (a: Revision, b: Revision) => compareRevisions(a, b) > 0;

export function isCanonicalRevision(value: unknown): value is Revision {
  return typeof value === 'string' && /^(0|[1-9]\d*)$/.test(value) && !isAbove(value, MAX_REVISION);
}

export const isTopic = (value: unknown): value is string => typeof value === 'string' && value.trim() !== '';

/** Lets fields be read from anything, null included. */
export const fieldsOf = (value: unknown) => Object(value) as Record<string, unknown>;

export function checkRevision(kind: string, value: unknown): Revision {
  if (isCanonicalRevision(value)) return value;
  const got = typeof value === 'string' ? JSON.stringify(value.slice(0, 40)) : typeof value;
  throw new TypeError(`Non-canonical ${kind} revision (${got}): use a uint64 as a decimal string`);
}

/** Returns the known, well-typed fields, or throws. */
export function parseEvent(raw: unknown): InvalidationEvent {
  const { topic, revision, sourceId, timestampMs } = fieldsOf(raw);
  if (!isTopic(topic)) throw new TypeError('Empty topic in invalidation event');
  return {
    topic,
    revision: checkRevision('event', revision),
    ...(typeof sourceId === 'string' && { sourceId }),
    ...(typeof timestampMs === 'number' && { timestampMs }),
  };
}
