"""Running unattended: arrivals, notifications and housekeeping."""
