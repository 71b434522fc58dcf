-- Rows of 1 kB, with room on the page for their next version.
CREATE TABLE wide (id int PRIMARY KEY, hits int, body text) WITH (fillfactor = 50);
INSERT INTO wide SELECT i, 0, repeat(md5(i::text), 32) FROM generate_series(1, 5000) i;

CREATE TABLE identity_full (LIKE wide INCLUDING ALL) WITH (fillfactor = 50);
ALTER TABLE identity_full REPLICA IDENTITY FULL;
INSERT INTO identity_full SELECT * FROM wide;

CREATE TABLE narrow (id int, note text);

CREATE TABLE hashed (LIKE narrow) PARTITION BY HASH (id);
CREATE TABLE hashed_0 PARTITION OF hashed FOR VALUES WITH (MODULUS 4, REMAINDER 0);
CREATE TABLE hashed_1 PARTITION OF hashed FOR VALUES WITH (MODULUS 4, REMAINDER 1);
CREATE TABLE hashed_2 PARTITION OF hashed FOR VALUES WITH (MODULUS 4, REMAINDER 2);
CREATE TABLE hashed_3 PARTITION OF hashed FOR VALUES WITH (MODULUS 4, REMAINDER 3);

CREATE TABLE hundred (LIKE narrow) PARTITION BY LIST (id);
DO $$
BEGIN
	FOR i IN 1..100 LOOP
		EXECUTE format('CREATE TABLE hundred_%s PARTITION OF hundred FOR VALUES IN (%1$s)', i);
	END LOOP;
	EXECUTE format('COPY (SELECT 1) TO %L', current_setting('data_directory') || '/one_row');
END $$;
