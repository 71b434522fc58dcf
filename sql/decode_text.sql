-- The text format.  t/101_text_differential.pl compares it with test_decoding.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;
\set changes 'SELECT data FROM pg_logical_slot_get_changes(''s'', NULL, NULL, ''include-xids'', ''off'', ''skip-empty-xacts'', ''on'')'

CREATE TABLE item (id integer PRIMARY KEY, "Name" text, ok boolean, bits bit(2), day date);
INSERT INTO item VALUES (1, 'it''s', true, '01', '2024-02-29'), (2, NULL, NULL, NULL, NULL);
UPDATE item SET ok = false WHERE id = 1;
UPDATE item SET id = 3 WHERE id = 2;
DELETE FROM item WHERE id = 3;
TRUNCATE item RESTART IDENTITY CASCADE;
SELECT FROM pg_logical_emit_message(false, 'prefix', 'content');
CREATE TABLE keyless (n integer);
INSERT INTO keyless VALUES (1);
DELETE FROM keyless;
:changes;

-- Values follow the reader's settings, as with test_decoding.
INSERT INTO item (id, day) VALUES (4, '2024-02-29');
SET DateStyle = German;
:changes;

DROP TABLE item, keyless;
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
