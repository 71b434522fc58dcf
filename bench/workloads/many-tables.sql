\set table 1 + :done % 3000
UPDATE busy_:table SET hits = hits + 1;
