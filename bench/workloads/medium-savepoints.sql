CALL update_in_savepoints('medium', 100);
