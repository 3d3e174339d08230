"""Who is independent of whom: the Design, how it is found, and its splits and shuffles."""
