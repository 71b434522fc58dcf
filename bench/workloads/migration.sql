BEGIN;
CREATE TABLE orders (id serial PRIMARY KEY, placed timestamptz DEFAULT now(), note text);
ALTER TABLE orders ADD total numeric CHECK (total >= 0);
COMMIT;
CREATE INDEX ON orders (placed);
CREATE VIEW recent AS SELECT * FROM orders WHERE placed > now() - interval '1 day';
ALTER TABLE orders ALTER note SET NOT NULL;
DROP TABLE orders CASCADE;
