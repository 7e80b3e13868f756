"""Delta tables: their declarations (`tables`), files (`snapshot`), commits (`delta`) and staleness (`spans`)."""
