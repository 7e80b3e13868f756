"""What a model reads, and what is normal for each NE on each day."""
