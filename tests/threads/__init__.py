"""The daemon under ThreadSanitizer."""
