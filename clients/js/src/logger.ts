import type { Logger, SyncErrorContext } from './types.js';

export interface ConsoleLoggerOptions {
  prefix?: string;
  /** Default false. */
  debug?: boolean;
}

const loggerFrom = (log: (level: keyof Logger, message: string, extra: unknown) => void): Logger => ({
  debug: (message, extra) => log('debug', message, extra),
  warn: (message, extra) => log('warn', message, extra),
  error: (message, extra) => log('error', message, extra),
});

export const noopLogger: Logger = /* @__PURE__ */ loggerFrom(() => {});

export function createConsoleLogger({ prefix = '[synchint]', debug = false }: ConsoleLoggerOptions = {}): Logger {
  return loggerFrom((level, message, extra) => {
    if (debug || level !== 'debug') console[level](`${prefix} ${message}`, ...(extra === undefined ? [] : [extra]));
  });
}

/** Adds tags to every entry. An object's own keys win; any other value goes under `extra`. */
export function tagLogger(base: Logger, tags: Record<string, unknown>): Logger {
  return loggerFrom((level, message, extra) => {
    const merges = extra === undefined || Object.prototype.toString.call(extra) === '[object Object]';
    base[level](message, { ...tags, ...(merges ? (extra as object) : { extra }) });
  });
}

export interface Observers {
  logger?: Logger;
  onError?: (context: SyncErrorContext) => unknown;
}

/** Runs the user's code, so that neither a throw nor a rejection escapes. */
export function contain(call: () => unknown, onFailure: (error: unknown) => void): void {
  (async () => await call())().catch(onFailure);
}

export function log({ logger }: Observers, level: keyof Logger, message: string, extra?: unknown): void {
  contain(
    () => logger?.[level](message, extra),
    () => {}, // nowhere left to tell
  );
}

/** Runs an observer whose failure is only logged. */
export function observe(observers: Observers, name: string, call: () => unknown): void {
  contain(call, (error) => log(observers, 'error', `${name} threw`, { error }));
}

export function report(observers: Observers, context: SyncErrorContext, level: keyof Logger = 'error'): void {
  log(observers, level, `${context.phase} failed`, context);
  observe(observers, 'onError', () => observers.onError?.(context));
}
