"""Fast paths of the shared layers. Each computes what its plain definition does; see `ganjax.nn.dispatch`."""
