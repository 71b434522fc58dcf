COPY hashed (id) FROM PROGRAM 'seq 1000';
