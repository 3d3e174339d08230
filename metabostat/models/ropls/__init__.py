"""ropls's own tables and rules, without R."""
