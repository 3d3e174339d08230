"""The steps by which R recomputes a result. Each holds the data of a script in r_scripts/reproduce."""
