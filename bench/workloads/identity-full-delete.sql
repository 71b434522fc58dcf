\set id random(1, 5000)
WITH gone AS (DELETE FROM identity_full WHERE id = :id RETURNING *)
INSERT INTO identity_full TABLE gone;
