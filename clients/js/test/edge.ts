import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll } from 'vitest';
import { testdataDir } from './testdata.js';

/** Runs the real edge for a file's tests. `url` is a backend with the routes /grant and /publish. */
export function serveEdge() {
  const backend = { url: '' };
  beforeAll(async () => {
    const dir = mkdtempSync(join(tmpdir(), 'synchint-edge-'));
    await promisify(execFile)('go', ['build', '-o', dir, './edge/serve'], { cwd: testdataDir });
    const server = spawn(join(dir, 'serve'), { stdio: ['pipe', 'pipe', 'inherit'] });
    backend.url = String((await once(server.stdout, 'data'))[0]).trim();
    return async () => {
      server.stdin.end();
      await once(server, 'exit');
      rmSync(dir, { recursive: true });
    };
  }, 600_000);
  return backend;
}
