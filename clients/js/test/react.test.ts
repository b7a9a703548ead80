// @vitest-environment happy-dom
import { act, createElement, StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { InvalidationEvent, InvalidationSubscriber } from '../src/index.js';
import { useRevisionSync } from '../src/react.js';

function setup() {
  const handlers = new Set<(event: InvalidationEvent) => void>();
  const source = { revision: '1', failures: 0, fetches: 0 };
  const renders: string[] = [];
  const subscriber: InvalidationSubscriber = {
    async subscribe(handler) {
      handlers.add(handler);
      return () => handlers.delete(handler);
    },
  };

  function View({ topic, label }: { topic: string; label: string }) {
    const { data, error } = useRevisionSync({
      topic,
      subscriber,
      provider: {
        getSnapshot() {
          source.fetches++;
          if (source.failures-- > 0) throw new Error('offline');
          return { revision: source.revision, data: `${label}${topic}@${source.revision}` };
        },
      },
    });
    const text = `${topic}: ${data ?? (error ? 'failed' : 'loading')}`;
    renders.push(text);
    return text;
  }

  const page = document.createElement('div');
  const root = createRoot(page);
  async function settle(change: () => void, ms = 0) {
    await act(async () => change());
    await act(() => vi.advanceTimersByTimeAsync(ms));
  }
  return {
    handlers,
    source,
    renders,
    page,
    wait: (ms: number) => settle(() => {}, ms),
    show: (topic: string, label = '') => settle(() => root.render(createElement(StrictMode, null, createElement(View, { topic, label })))),
    unmount: () => settle(() => root.unmount()),
    change: (topic: string, revision: string) =>
      settle(() => {
        source.revision = revision;
        handlers.forEach((handler) => handler({ topic, revision }));
      }),
  };
}

beforeEach(() => {
  vi.stubGlobal('IS_REACT_ACT_ENVIRONMENT', true);
  vi.useFakeTimers();
});
afterEach(() => void vi.useRealTimers());

test('follows a topic under StrictMode with one subscription, and the latest provider', async () => {
  const app = setup();
  await app.show('a');
  await app.show('a', 'new ');
  expect([app.page.textContent, app.handlers.size, app.source.fetches]).toEqual(['a: a@1', 1, 1]);
  await app.change('a', '2');
  expect(app.page.textContent).toBe('a: new a@2');
  await app.unmount();
  expect([app.handlers.size, vi.getTimerCount()]).toEqual([0, 0]);
});

test('never shows one topic’s data under another', async () => {
  const app = setup();
  await app.show('a');
  await app.show('b');
  expect([app.page.textContent, app.handlers.size]).toEqual(['b: b@1', 1]);
  expect(app.renders).not.toContain('b: a@1');
});

test('tries a failed start again', async () => {
  const app = setup();
  app.source.failures = 2;
  await app.show('a');
  expect(app.page.textContent).toBe('a: failed');
  await app.wait(1500);
  expect(app.page.textContent).toBe('a: a@1');
});

test('stops trying when unmounted', async () => {
  const app = setup();
  app.source.failures = Infinity;
  await app.show('a');
  await app.unmount();
  expect([app.source.fetches, app.handlers.size, vi.getTimerCount()]).toEqual([1, 0, 0]);
});
