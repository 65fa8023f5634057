"""Getting outputs to judge: from an engine in a worker process, a command, or stored files."""
