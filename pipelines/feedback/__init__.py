"""What people have said: verdicts and labels."""
