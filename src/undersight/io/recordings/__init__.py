"""Format-independent loading and conversion of recordings."""
