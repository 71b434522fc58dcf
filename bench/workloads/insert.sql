INSERT INTO narrow VALUES (1, 'one row');
