\set id random(1, 5000)
UPDATE identity_full SET hits = hits + 1 WHERE id = :id;
