"""The parts of the Methods text that several reports share. Each report writes the rest in its own file."""
