"""Image measurements that constrain a pose."""
