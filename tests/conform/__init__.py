"""`uroce conform`, against responders with planted bugs and against uroce's own."""
