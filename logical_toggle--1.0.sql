\echo Use "CREATE EXTENSION logical_toggle" to load this file. \quit
