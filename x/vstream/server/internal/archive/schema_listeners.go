package archive

// listenerSchema holds the tables of durable listeners. Definitions stand apart, so that
// an ack rewrites a short row.
const listenerSchema = `
CREATE TABLE listener_definitions (listener BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE, definition TEXT NOT NULL);

CREATE TABLE listeners (
	id BIGINT PRIMARY KEY, started BOOLEAN NOT NULL, owner TEXT NOT NULL, epoch BIGINT NOT NULL,
	checkpoint TEXT NOT NULL, keep BIGINT NOT NULL,
	returned BIGINT NOT NULL, failures BIGINT NOT NULL, retry_at BIGINT NOT NULL, redeliveries BIGINT NOT NULL);

CREATE TABLE listener_marks (
	listener BIGINT NOT NULL, stream TEXT NOT NULL, through BIGINT NOT NULL, held BOOLEAN NOT NULL, lacks BIGINT NOT NULL,
	PRIMARY KEY (listener, stream));

CREATE TABLE listener_parked (
	listener BIGINT NOT NULL, number BIGINT NOT NULL, replaying BOOLEAN NOT NULL, reason TEXT NOT NULL,
	unix_milli BIGINT NOT NULL, returned BIGINT NOT NULL, failures BIGINT NOT NULL, retry_at BIGINT NOT NULL, entry BLOB NOT NULL,
	PRIMARY KEY (listener, number));
CREATE INDEX listener_replays ON listener_parked (listener, number) WHERE replaying;

CREATE TABLE listener_servers (id TEXT PRIMARY KEY, name TEXT NOT NULL, expires BIGINT NOT NULL, subscribers TEXT NOT NULL)`

// teamSchema makes each row of listeners one partition of a listener, and adds tokens. Marks
// belong to a partition, and parked entries to a listener, which counts them.
const teamSchema = `;
ALTER TABLE listeners ADD COLUMN listener BIGINT NOT NULL DEFAULT 0;
ALTER TABLE listeners ADD COLUMN part BIGINT NOT NULL DEFAULT 0;
ALTER TABLE listeners ADD COLUMN revision BIGINT NOT NULL DEFAULT 1;
ALTER TABLE listeners ADD COLUMN last_error TEXT NOT NULL DEFAULT '';
ALTER TABLE listeners ADD COLUMN problem TEXT NOT NULL DEFAULT '';
UPDATE listeners SET listener = id;
CREATE UNIQUE INDEX listener_partitions ON listeners (listener, part);

ALTER TABLE listener_parked ADD COLUMN part BIGINT NOT NULL DEFAULT 0;
ALTER TABLE listener_definitions ADD COLUMN last_parked BIGINT NOT NULL DEFAULT 0;
UPDATE listener_definitions SET last_parked = (SELECT COALESCE(MAX(number), 0) FROM listener_parked WHERE listener = listener_definitions.listener);
UPDATE listener_servers SET subscribers = '{}';

CREATE TABLE tokens (name TEXT PRIMARY KEY, hash BLOB NOT NULL UNIQUE, description TEXT NOT NULL)`
