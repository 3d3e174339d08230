"""The command line: arguments in, one workflow call, files out."""
