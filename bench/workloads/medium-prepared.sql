\set id random(1, 5000)
BEGIN;
UPDATE medium SET hits = hits + 1 WHERE id = :id;
PREPARE TRANSACTION 'bench';
COMMIT PREPARED 'bench';
