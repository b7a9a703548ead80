import { check } from './timing.js';

const MAX_ID_BYTES = 256;

/** Writes an id as one subject token: every UTF-8 byte outside `A-Z a-z 0-9 _ -` becomes `%XX`. */
export function escapeId(id: string): string {
  check(!/[\0\ud800-\udfff]/u.test(id), 'An id must be Unicode text without NUL');
  const escaped = encodeURIComponent(id).replace(/[.!~*'()]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const bytes = escaped.replace(/%../g, '_').length;
  check(bytes >= 1 && bytes <= MAX_ID_BYTES, `An id must be 1 to ${MAX_ID_BYTES} bytes, got ${bytes}`);
  return escaped;
}
