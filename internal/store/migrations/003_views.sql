CREATE VIEW synchint.attempts AS
SELECT a.id, d.tenant, d.recipient, d.device, a.batch_revision, a.slot, a.state::text AS state, a.reason,
    a.tries, a.topics, a.revisions, a.closed_at, a.deadline, a.submitted_at, a.due_at AS retry_at, a.updated_at
FROM synchint.attempt_records a
JOIN synchint.devices d ON d.id = a.device_id;
