\set id random(1, 4800)
UPDATE counter SET hits = hits + 1 WHERE id BETWEEN :id AND :id + 128;
