"""Many sensors and operators, from sockets to sinks: the engine of every live command."""
