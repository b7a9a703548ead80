import { checkNumbers, createAlarm } from './timing.js';

/** How many debounce or throttle periods a trigger may wait by default. */
export const PATIENCE = 10;

export interface InvalidationThrottlingOptions {
  /** Fires after this long without a trigger. With `throttleMs`, it feeds the throttle. */
  debounceMs?: number;
  /** Ends a debounce that steady triggers keep restarting. Default ten times `debounceMs`. */
  maxWaitMs?: number;
  /** Allows one firing in this long. */
  throttleMs?: number;
  /** Fire at once when outside a window. Default true. */
  leading?: boolean;
  /** Fire at a window's end for triggers during it. Default true. Off, a handle catches up after ten windows. */
  trailing?: boolean;
}

export interface ThrottledHandler {
  trigger(): void;
  hasPending(): boolean;
  /** Drops waiting and later triggers. */
  dispose(): void;
}

export function createThrottledHandler(
  fire: () => void,
  { debounceMs, maxWaitMs, throttleMs, leading = true, trailing = true }: InvalidationThrottlingOptions = {},
): ThrottledHandler {
  checkNumbers({ debounceMs, maxWaitMs, throttleMs });
  if (throttleMs && !leading && !trailing) console.warn('With leading and trailing both false, a throttle never fires');
  const quiet = createAlarm();
  const deadline = createAlarm();
  const window = createAlarm();
  let owed = false;
  let disposed = false;

  function fireAndOpen() {
    owed = false;
    if (throttleMs) window.set(throttleMs, closeWindow);
    fire();
  }

  function closeWindow() {
    if (owed) fireAndOpen();
  }

  function pass() {
    quiet.clear();
    deadline.clear();
    if (!throttleMs || (leading && !window.isSet())) {
      fireAndOpen();
    } else if (trailing) {
      owed = true;
      window.setOnce(throttleMs, closeWindow);
    }
  }

  return {
    trigger() {
      if (disposed) return;
      if (!debounceMs) return pass();
      quiet.set(debounceMs, pass);
      deadline.setOnce(maxWaitMs || PATIENCE * debounceMs, pass);
    },
    hasPending: () => owed || quiet.isSet(),
    dispose() {
      disposed = true;
      owed = false;
      quiet.clear();
      deadline.clear();
      window.clear();
    },
  };
}
