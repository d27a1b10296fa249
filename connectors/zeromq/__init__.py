"""ZeroMQ: where sockets may open, what travels over them, and receiving and sending it."""
