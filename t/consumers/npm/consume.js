// Usage: node consume.js CONNECTION SLOT
//
// Prints each transaction on a line, as pg-logical-replication reads it with
// its default plugin options.  It connects again whenever it loses the server,
// and stops at the end of its input.  CONNECTION is pg's configuration, in JSON.
'use strict';

const { setTimeout: sleep } = require('node:timers/promises');
const { LogicalReplicationService, Wal2JsonPlugin } = require('pg-logical-replication');

const [connection, slot] = process.argv.slice(2);

// The library confirms one byte more than it is told to.  Under any plugin, the
// server then skips a commit that directly follows the confirmed one.  So each
// transaction is confirmed only once the next has been printed.
function subscribe() {
	const service = new LogicalReplicationService(JSON.parse(connection), {
		acknowledge: { auto: false, timeoutSeconds: 0 },
	});
	let previous;

	service.on('data', (lsn, transaction) => {
		console.log(JSON.stringify(transaction));
		if (previous)
			service.acknowledge(previous);
		previous = lsn;
	});

	// The promise is rejected too.
	service.on('error', () => {});
	return service.subscribe(new Wal2JsonPlugin(), slot);
}

async function consume() {
	for (;;) {
		await subscribe().catch((error) => console.error(error.message));
		await sleep(100);
	}
}

process.stdin.on('end', () => process.exit()).resume();
consume();
