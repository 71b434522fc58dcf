COPY hundred (id) FROM 'one_row';
