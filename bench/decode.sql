-- Tables, loads and reports for bench/decode.

CREATE TABLE narrow (a integer PRIMARY KEY, b integer, c integer, filler char(84));
CREATE TABLE mixed (id bigint PRIMARY KEY, ref uuid, amount numeric(12,2),
	created timestamptz, paid boolean, email varchar(60), note text, extra jsonb,
	score float8, due date, quantity integer, status smallint);
CREATE TABLE wide (id integer PRIMARY KEY, body text);
CREATE TABLE tiny (n integer);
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

CREATE TABLE reader (position serial, name text PRIMARY KEY, plugin name, options text[], peer text);
INSERT INTO reader (name, plugin, options, peer) VALUES
	('text', 'logical_toggle', '{}', 'test_decoding'),
	('test_decoding', 'test_decoding', '{}', NULL),
	('json', 'logical_toggle', '{format-version,2}', 'wal2json'),
	('wal2json', 'wal2json', '{format-version,2}', NULL),
	('pgoutput', 'pgoutput', '{proto_version,1,publication_names,everything}', NULL),
	('padding', 'decode_noop', '{}', 'wal2json'),
	('nothing', 'decode_noop', '{}', NULL);

CREATE UNLOGGED TABLE timing (position serial, load text, reader text, ms float8, cpu_ms float8);

CREATE FUNCTION cpu_ms() RETURNS float8
RETURN split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)::float8 / 1e6;

CREATE FUNCTION peak_mb() RETURNS numeric
RETURN round(substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::numeric / 1024, 1);

CREATE FUNCTION peek(reader_name text, upto pg_lsn, extra text[] DEFAULT '{}') RETURNS bigint
RETURN (SELECT count(*) FROM pg_logical_slot_peek_binary_changes(reader_name::name, upto, NULL,
	VARIADIC (SELECT options FROM reader WHERE name = reader_name) || extra));

-- Makes "padding" send as many bytes a row as JSON does.
CREATE PROCEDURE match_padding() LANGUAGE sql AS $$
	UPDATE reader SET options = ARRAY['line', repeat('x', (
		SELECT avg(length(data))::integer
		FROM pg_logical_slot_peek_binary_changes('json', NULL, NULL,
			'format-version', '2', 'include-transaction', 'off')))]
	WHERE name = 'padding'
$$;

CREATE PROCEDURE time_peek(load text, reader text, upto pg_lsn) LANGUAGE plpgsql AS $$
DECLARE
	started timestamptz := clock_timestamp();
	cpu float8 := cpu_ms();
BEGIN
	PERFORM peek(reader, upto);
	INSERT INTO timing VALUES (DEFAULT, load, reader,
		1000 * extract(epoch FROM clock_timestamp() - started), cpu_ms() - cpu);
END $$;

CREATE VIEW median AS
SELECT load, reader, min(position) AS position,
	percentile_cont(0.5) WITHIN GROUP (ORDER BY ms) AS ms,
	percentile_cont(0.5) WITHIN GROUP (ORDER BY cpu_ms) AS cpu_ms
FROM timing GROUP BY load, reader;

CREATE VIEW speedup AS
SELECT m.*, p.ms / m.ms AS ratio, p.cpu_ms / m.cpu_ms AS cpu_ratio
FROM median m JOIN reader r ON r.name = m.reader
	LEFT JOIN median p ON p.load = m.load AND p.reader = r.peer;

CREATE VIEW report AS
SELECT load, reader, round(ms) AS "median ms", ratio::numeric(9,2) AS "x peer",
	round(cpu_ms) AS "CPU ms", cpu_ratio::numeric(9,2) AS "x peer, CPU"
FROM speedup ORDER BY position;

CREATE VIEW summary AS
SELECT reader AS "geometric mean, bulk loads",
	exp(avg(ln(ratio)))::numeric(9,2) AS "x peer",
	exp(avg(ln(cpu_ratio)))::numeric(9,2) AS "x peer, CPU"
FROM speedup WHERE load IN ('narrow', 'mixed', 'wide') AND ratio IS NOT NULL
GROUP BY reader ORDER BY min(position);
