"""Compiles a `TabularAgent`'s own `act` and `update` into a loop over a model's tables.

`reach` finds the code and the settings that they use. `bundles` gives numba a form of `self`,
`tables` and `now`, and `methods` compiles functions that take those. `program` puts them into the
`loop`, and `batch` runs that for some seeds.
"""
