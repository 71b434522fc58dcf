-- What the part "published" needs besides schema.sql.

-- The narrowest rows there are, and rows that only just repay a marker.
CREATE TABLE counter (id int PRIMARY KEY, hits int) WITH (fillfactor = 50);
INSERT INTO counter SELECT generate_series(1, 5000), 0;

CREATE TABLE medium (LIKE wide INCLUDING ALL) WITH (fillfactor = 50);
INSERT INTO medium SELECT id, hits, left(body, 68) FROM wide;

CREATE TABLE published (LIKE wide INCLUDING ALL) WITH (fillfactor = 50);
INSERT INTO published SELECT * FROM wide;
CREATE PUBLICATION one_table FOR TABLE published;

-- A block that catches errors is a subtransaction.
CREATE PROCEDURE update_in_savepoints(name regclass, n integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 0..n - 1 LOOP
		BEGIN
			EXECUTE format('UPDATE %s SET hits = hits + 1 WHERE id = $1', name) USING 1 + i % 5000;
		EXCEPTION WHEN division_by_zero THEN
		END;
	END LOOP;
END $$;

CREATE PROCEDURE make_busy_tables(tables integer, publications integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1..tables LOOP
		EXECUTE format('CREATE TABLE busy_%s AS SELECT 0 AS hits', i);
		COMMIT;
	END LOOP;
	FOR i IN 1..publications LOOP
		EXECUTE format('CREATE PUBLICATION other_%s FOR TABLE published', i);
		COMMIT;
	END LOOP;
END $$;
