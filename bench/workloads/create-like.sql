BEGIN;
CREATE TABLE staging (LIKE wide);
CREATE INDEX ON staging (id);
DROP TABLE staging;
COMMIT;
