UPDATE wide SET hits = hits + 1 WHERE id <= 1000;
