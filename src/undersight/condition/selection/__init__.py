"""Features and classifiers of the state, and the search for the best combination."""
