"""USAD, and the LSTM forecast."""
