"""The best policy of each kind."""
