"""Studies, designs, outcomes, splits and errors: what every other package builds on."""
