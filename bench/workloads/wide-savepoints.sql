CALL update_in_savepoints('wide', 100);
