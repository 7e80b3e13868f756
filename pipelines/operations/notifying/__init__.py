"""Tells people what has changed. An event is first stored in `notifications`, and then sent until it is taken."""
