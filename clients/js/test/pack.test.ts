import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { serveEdge } from './edge.js';

const CORE_APP = `
import { createRevisionSync, withRetry, type SnapshotProvider } from '@synchint/client';
const provider: SnapshotProvider<string> = withRetry({ getSnapshot: async () => ({ revision: '7', data: 'hello' }) });
const handle = createRevisionSync({
  topic: 'notes',
  subscriber: { subscribe: async () => () => {} },
  provider,
  applier: { apply: ({ revision, data }) => console.log(revision, data.toUpperCase()) },
});
await handle.start();
// @ts-expect-error The types are real, not any.
handle.getLocalRevision() satisfies number;
`;

// It prints the revision that it starts with, then the one that a real invalidation makes it fetch.
const peerApp = (backend: string) => `
import { createRevisionSync } from '@synchint/client';
import { createNatsSubscriber, type EdgeGrant } from '@synchint/client/nats';
import { useRevisionSync } from '@synchint/client/react';
let revision = '1';
let caughtUp = () => {};
const subscriber = createNatsSubscriber({ getGrant: async () => (await (await fetch('${backend}/grant?ttl=1m')).json()) as EdgeGrant });
const handle = createRevisionSync({
  topic: 'notes',
  subscriber,
  provider: { getSnapshot: () => ({ revision, data: null }) },
  applier: { apply: (snapshot) => (console.log(snapshot.revision), caughtUp()) },
});
await handle.start();
revision = '2';
await new Promise<void>((resolve) => {
  caughtUp = resolve;
  void fetch('${backend}/publish?topic=notes', { method: 'POST', body: JSON.stringify({ topic: 'notes', revision }) });
});
handle.stop();
subscriber.close();
console.log(typeof useRevisionSync);
`;

const backend = serveEdge();

test('the packed package installs, type-checks and runs in an empty project', async () => {
  const project = mkdtempSync(join(tmpdir(), 'synchint-client-'));
  onTestFinished(() => rmSync(project, { recursive: true }));
  const run = async (command: string, ...args: string[]) => (await promisify(execFile)(command, args, { cwd: project })).stdout;
  const compileAndRun = async (source: string, lib: string) => {
    writeFileSync(join(project, 'app.mts'), source);
    const tsc = resolve('node_modules/typescript/bin/tsc');
    await run('node', tsc, '--strict', '--skipDefaultLibCheck', '--module', 'nodenext', '--target', 'es2022', '--lib', lib, 'app.mts');
    return run('node', '--experimental-websocket', 'app.mjs');
  };

  await run('npm', 'pack', resolve('.'));
  const [tarball] = readdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  await run('npm', 'install', '--offline', '--no-audit', `./${tarball}`);
  expect(readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['@synchint']);
  expect(await compileAndRun(CORE_APP, 'es2022,dom')).toBe('7 HELLO\n');

  for (const peer of ['@nats-io', 'react']) symlinkSync(resolve('node_modules', peer), join(project, 'node_modules', peer));
  expect(await compileAndRun(peerApp(backend.url), 'esnext,dom')).toBe('1\n2\nfunction\n');
}, 180_000);
