"""C-MTAD-GAT."""
