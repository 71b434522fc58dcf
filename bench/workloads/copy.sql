COPY narrow (id) FROM PROGRAM 'seq 1000';
