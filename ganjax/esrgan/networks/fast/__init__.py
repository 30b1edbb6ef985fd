"""Fast paths of the generators. Each computes what its plain definition does; see `ganjax.nn.dispatch`."""
