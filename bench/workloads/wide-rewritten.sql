\set id random(1, 5000)
UPDATE wide SET hits = hits + 1, body = repeat(md5(body), 32) WHERE id = :id;
