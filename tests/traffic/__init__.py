"""Static QPs that post and keep messages, and changes to them while the daemon runs."""
