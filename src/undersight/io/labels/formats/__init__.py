"""One module per label format. ``registry.py`` lists them."""
