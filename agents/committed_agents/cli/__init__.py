"""The `committed-gym` command."""
