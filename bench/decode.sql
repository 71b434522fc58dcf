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

CREATE TABLE timing (position serial, call integer, load text, round integer, reader text, ms float8);

CREATE PROCEDURE record(load text, round integer, reader text, calls float8[]) LANGUAGE sql AS $$
	INSERT INTO timing (call, load, round, reader, ms)
	SELECT call, load, round, reader, ms FROM unnest(calls) WITH ORDINALITY calls (ms, call)
$$;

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

CREATE FUNCTION time_peek(reader text, upto pg_lsn) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
	started timestamptz := clock_timestamp();
BEGIN
	PERFORM peek(reader, upto);
	RETURN 1000 * extract(epoch FROM clock_timestamp() - started);
END $$;

-- Each ratio is to the peer's time in the same round.  The 95% confidence
-- interval of their median leaves out so many at either end.
CREATE VIEW speedup AS
SELECT t.call, t.load, t.reader, min(t.position) AS position,
	percentile_cont(0.5) WITHIN GROUP (ORDER BY t.ms) AS ms,
	percentile_cont(0.5) WITHIN GROUP (ORDER BY p.ms / t.ms) AS ratio,
	array_agg(p.ms / t.ms ORDER BY p.ms / t.ms) AS ratios,
	greatest(0, floor((count(*) - 1 - 1.96 * sqrt(count(*))) / 2)) AS outside
FROM timing t JOIN reader r ON r.name = t.reader
	LEFT JOIN timing p ON (p.call, p.load, p.round, p.reader) = (t.call, t.load, t.round, r.peer)
GROUP BY 1, 2, 3;

CREATE VIEW report AS
SELECT call, load, reader, round(ms) AS "median ms", ratio::numeric(9,2) AS "x peer",
	ratios[1 + outside]::numeric(9,2) AS "95% from",
	ratios[cardinality(ratios) - outside]::numeric(9,2) AS "to"
FROM speedup ORDER BY call, position;

CREATE VIEW summary AS
SELECT call, reader, exp(avg(ln(ratio)))::numeric(9,2) AS "x peer, geometric mean of the bulk loads"
FROM speedup WHERE load IN ('narrow', 'mixed', 'wide') AND ratio IS NOT NULL
GROUP BY 1, 2 ORDER BY call, min(position);
