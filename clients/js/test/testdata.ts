import { readFileSync } from 'node:fs';

export const testdataDir = new URL('../../../invalidation/testdata/', import.meta.url);

export const load = <T>(name: string) => JSON.parse(readFileSync(new URL(name, testdataDir), 'utf8')) as T;
