\set id random(1, 5000)
UPDATE published SET hits = hits + 1 WHERE id = :id;
