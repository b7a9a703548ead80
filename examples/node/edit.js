// Edits a note and tells its members, in one transaction: node edit.js NOTE EDITOR TEXT
import { argv, env } from 'node:process';
import pg from 'pg';

const tenant = 'acme';
const [note, editor, text] = argv.slice(2);

const db = new pg.Client({ connectionString: env.DATABASE_URL });
await db.connect();
try {
  await db.query('BEGIN');
  // pg returns a bigint as a string, which keeps a large revision exact.
  const { rows: [edited] } = await db.query(
    `UPDATE app.notes n SET body = $3, version = version + 1 WHERE tenant = $1 AND id = $2
     RETURNING version, ARRAY(SELECT member FROM app.members m WHERE m.tenant = n.tenant AND m.note = n.id) AS members`,
    [tenant, note, text],
  );
  if (!edited) throw new Error(`there is no note ${note}`);

  await db.query('SELECT synchint.notify($1, $2, $3, $4, $5, $6)', [tenant, note, edited.version, edited.members, editor, 'laptop']);

  // A check that fails after notify takes the hint back, with the edit.
  if (!edited.members.includes(editor)) throw new Error(`${editor} is not a member of ${note}`);
  await db.query('COMMIT');
} catch (error) {
  await db.query('ROLLBACK');
  throw error;
} finally {
  await db.end();
}
