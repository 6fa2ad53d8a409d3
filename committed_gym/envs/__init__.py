"""The catalog. Each finite environment is one function that returns a `Model`."""
