export { createRevisionSync } from './handle.js';
export { createConsoleLogger, noopLogger, tagLogger, type ConsoleLoggerOptions } from './logger.js';
export type { RevisionSyncOptions } from './options.js';
export { withRetry, withRetryReporting, type RetryPolicy, type RetryReportingOptions } from './retry.js';
export { compareRevisions, isCanonicalRevision, ZERO_REVISION } from './revision.js';
export { createThrottledHandler, type InvalidationThrottlingOptions, type ThrottledHandler } from './throttle.js';
export * from './types.js';
