// Usage: node consume.js SLOT COUNT
//
// Prints the changes of COUNT transactions that have any, one line each, as
// pg-logical-replication reads them with its default options.  Connects as
// the PG* environment variables say.
'use strict';

const { LogicalReplicationService, Wal2JsonPlugin } = require('pg-logical-replication');

const [slot, count] = process.argv.slice(2);
const service = new LogicalReplicationService({});
let left = Number(count);

service.on('data', (lsn, transaction) => {
	if (transaction.change.length === 0)
		return;
	console.log(JSON.stringify(transaction.change));
	if (--left === 0)
		setImmediate(() => service.stop());
});
service.subscribe(new Wal2JsonPlugin(), slot);
