\set id random(1, 5000)
UPDATE wide SET hits = hits + 1 WHERE id = :id;
