"""Compiles a `TabularAgent`'s own `act` and `update` into a loop over a model's tables.

`bundles` gives numba a form of `self`, `tables` and `now`. `methods` compiles functions that take
those, with `guards` and `shortcuts`. `program` puts them into the `loop`, and `batch` runs that.
"""
