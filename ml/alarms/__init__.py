"""From scores to alarms: which KPIs to blame, which bins form an episode, and which episodes share a cause."""
