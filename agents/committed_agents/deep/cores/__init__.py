"""Cores: the torch modules that an agent may have as its memory. Each file stands alone.

A core follows torch's own recurrent layers. `core(inputs, width)` makes the module, and
`module(x, state)` gives `(y, state)`:

- `x` has the shape (time, batch, inputs), and `y` (time, batch, width).
- `state` is None when episodes start. Otherwise it is what the last call gave: a tensor or a tuple
  of tensors, with the batch on axis 1, whose shapes never change.
"""

#: The cores that may be given by name.
CORES = {
    "gru": f"{__name__}.gru:GRU",
    "lstm": f"{__name__}.lstm:LSTM",
    "lru": f"{__name__}.lru:LRU",
    "transformer": f"{__name__}.transformer:Transformer",
    "traces": f"{__name__}.traces:Traces",
}
