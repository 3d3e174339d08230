"""Studies, outcomes, decisions and errors: what every other package builds on."""
