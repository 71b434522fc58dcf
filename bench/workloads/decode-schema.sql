-- The tables and loads that the output plugins are measured on.

CREATE TABLE narrow (a integer PRIMARY KEY, b integer, c integer, filler char(84));
CREATE TABLE mixed (id bigint PRIMARY KEY, ref uuid, amount numeric(12,2),
	created timestamptz, paid boolean, email varchar(60), note text, extra jsonb,
	score float8, due date, quantity integer, status smallint);
CREATE TABLE wide (id integer PRIMARY KEY, body text);
CREATE TABLE tiny (n integer);
DO $$ BEGIN
	EXECUTE (SELECT format('CREATE TABLE many_columns (id integer PRIMARY KEY, %s)',
		string_agg(format('c%s integer DEFAULT %1$s', g), ', ')) FROM generate_series(1, 60) g);
END $$;
CREATE PUBLICATION everything FOR ALL TABLES;

CREATE PROCEDURE load_narrow(n integer) LANGUAGE sql AS $$
	INSERT INTO narrow SELECT g, g / 1000, g % 9973, '' FROM generate_series(1, n) g
$$;

CREATE PROCEDURE load_mixed(n integer) LANGUAGE sql AS $$
	INSERT INTO mixed
	SELECT g, md5(g::text)::uuid, g * 1.37,
		timestamptz '2025-01-01' + g * interval '61.234567 s', g % 2 = 0,
		'user' || g || '@example.com', 'note number ' || g || ' of this order',
		jsonb_build_object('id', g, 'kind', 'order', 'tags', ARRAY['a', 'b']),
		sqrt(g), date '2025-01-01' + g % 1000, g % 1000, g % 7
	FROM generate_series(1, n) g
$$;

CREATE PROCEDURE load_wide(n integer) LANGUAGE sql AS $$
	INSERT INTO wide
	SELECT g, repeat(repeat(md5(g::text) || ' ', 12) || '''s "', 4)
	FROM generate_series(1, n) g
$$;

CREATE PROCEDURE load_one_row(n integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR g IN 1..n LOOP
		INSERT INTO narrow VALUES (-g, g / 1000, g % 9973, '');
		COMMIT;
	END LOOP;
END $$;

CREATE PROCEDURE load_tiny(n integer) LANGUAGE sql AS $$
	INSERT INTO tiny SELECT generate_series(1, n)
$$;

-- Each row of "wide" is updated in a subtransaction of its own.
CREATE PROCEDURE update_wide_in_savepoints() LANGUAGE plpgsql AS $$
DECLARE
	key integer;
BEGIN
	FOR key IN SELECT id FROM wide LOOP
		BEGIN
			UPDATE wide SET body = body WHERE id = key;
		EXCEPTION WHEN division_by_zero THEN
		END;
	END LOOP;
END $$;

-- Tables that come and go, each with one row
CREATE PROCEDURE load_tables(n integer) LANGUAGE plpgsql AS $$
BEGIN
	FOR g IN 1..n LOOP
		EXECUTE format('CREATE TABLE t%1$s (n integer);
			INSERT INTO t%1$s VALUES (1); DROP TABLE t%1$s', g);
		IF g % 20 = 0 THEN
			COMMIT;
		END IF;
	END LOOP;
END $$;

-- Each transaction has one row of 61 columns, and invalidates another table.
CREATE PROCEDURE load_beside_truncate(n integer) LANGUAGE plpgsql AS $$
BEGIN
	CREATE TEMPORARY TABLE scratch (n integer);
	COMMIT;
	FOR g IN 1..n LOOP
		INSERT INTO many_columns (id) VALUES (g);
		TRUNCATE scratch;
		COMMIT;
	END LOOP;
END $$;

-- Returns the number of messages.  The slot stays where it is.
CREATE FUNCTION peek(slot name, upto pg_lsn, options text[]) RETURNS bigint
RETURN (SELECT count(*) FROM pg_logical_slot_peek_binary_changes(slot, upto, NULL, VARIADIC options));

CREATE FUNCTION peek_bytes(slot name, upto pg_lsn, options text[]) RETURNS bigint
RETURN (SELECT sum(length(data))
	FROM pg_logical_slot_peek_binary_changes(slot, upto, NULL, VARIADIC options));

CREATE FUNCTION peek_ms(slot name, upto pg_lsn, options text[]) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
	started timestamptz := clock_timestamp();
BEGIN
	PERFORM peek(slot, upto, options);
	RETURN 1000 * extract(epoch FROM clock_timestamp() - started);
END $$;

-- Makes tables, and returns a value for add-tables that names them all.
CREATE FUNCTION create_listed(n integer) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	FOR g IN 1..n LOOP
		EXECUTE format('CREATE TABLE listed_%s (n integer)', g);
	END LOOP;
	RETURN (SELECT string_agg('public.listed_' || g, ',') FROM generate_series(1, n) g);
END $$;
