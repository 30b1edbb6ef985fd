"""Two families of generator, encoder and discriminator, and the contract in `given` that both meet."""
