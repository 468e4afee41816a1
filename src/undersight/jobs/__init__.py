"""The registry of jobs, and the application of a review through it."""
