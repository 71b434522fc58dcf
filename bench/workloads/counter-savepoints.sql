CALL update_in_savepoints('counter', 100);
