"""Review decisions on a result, independent of any job."""
