"""The detector architectures. Importing them needs torch."""
