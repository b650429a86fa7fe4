"""What is done with any model: register, gate, score, monitor, audit, back up and forget."""
