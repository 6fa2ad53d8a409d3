"""`python -m committed_agents` is the `committed-gym` command."""

from committed_agents.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
