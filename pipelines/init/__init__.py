"""What `kpiwatch init` works out from exports: their layout, and what is worth watching."""
