-- A table with many partitions, and the DDL that goes on around it.

CREATE TABLE parted (id integer, note text) PARTITION BY LIST (id);

CREATE PROCEDURE create_partitions(n integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR g IN 1..n LOOP
		EXECUTE format('CREATE TABLE part%1$s PARTITION OF parted FOR VALUES IN (%1$s)', g);
		IF g % 100 = 0 THEN
			COMMIT;
		END IF;
	END LOOP;
END $$;

-- Each round writes to 20 partitions, one at a time, and uses a temporary
-- table.  Every tenth alters a partition.
CREATE PROCEDURE load_partitions(n integer, rounds integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR round IN 1..rounds LOOP
		FOR g IN 1..20 LOOP
			INSERT INTO parted VALUES ((20 * round + g) % n + 1, 'note');
			COMMIT;
		END LOOP;
		CREATE TEMP TABLE scratch (id integer PRIMARY KEY, note text) ON COMMIT DROP;
		COMMIT;
		IF round % 10 = 0 THEN
			EXECUTE format('ALTER TABLE part%s ALTER note SET DEFAULT %L', round % n + 1, round);
			COMMIT;
		END IF;
	END LOOP;
END $$;
