"""Other ways to write down a problem. Each reader returns the plain arguments of a `Model`."""
