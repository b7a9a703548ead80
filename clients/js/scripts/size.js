// Prints the minified, gzipped size of the root export, and fails if it is over budget.
import console from 'node:console';
import process from 'node:process';
import { gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';

const BUDGET = 4000;

const [bundle] = buildSync({ entryPoints: ['src/index.ts'], bundle: true, minify: true, format: 'esm', write: false }).outputFiles;
const size = gzipSync(bundle.contents, { level: 9 }).length;
console.log(`@synchint/client core: ${size} bytes minified and gzipped (budget ${BUDGET})`);
if (size >= BUDGET) process.exitCode = 1;
